#include "passes/passes.h"

#include <gtest/gtest.h>

#include "ir/text.h"
#include "ir/verifier.h"

namespace tilec::passes {
namespace {

void expect_rewrite(void (*pass)(ir::Function&), std::string_view before, std::string_view after) {
  ir::Function function = ir::parse(before);
  pass(function);
  remove_dead_code(function);
  ir::verify(function);
  EXPECT_EQ(ir::print(function), ir::print(ir::parse(after)));
}

TEST(Simplify, FoldsMergesAndInlinesALoopThatRunsOnce) {
  expect_rewrite(simplify, R"(kernel f(%p: *i32, %x: i32) {
    %zero = constant : i32
    %one = constant {bits=1} : i32
    %sum = for %zero, %one, %one, %x : i32 (%i: i32, %acc: i32) {
      %same = add %i, %acc : i32
      %a = mul %same, %x : i32
      %b = mul %x, %x : i32
      %both = add %a, %b : i32
      yield %both
    }
    store %p, %sum
  })",
                 R"(kernel f(%p: *i32, %x: i32) {
    %a = mul %x, %x : i32
    %both = add %a, %a : i32
    store %p, %both
  })");
}

TEST(HoistInvariants, LeavesLoadsAndDropsACycleThatLeadsNowhere) {
  expect_rewrite(hoist_invariants, R"(kernel f(%p: *i32, %n: i32) {
    %unused = for %n, %n, %n, %n : i32 (%i: i32, %count: i32) {
      %q = add_ptr %p, %n : *i32
      %x = load %q : i32
      store %p, %x
      %more = add %count, %i : i32
      yield %more
    }
  })",
                 R"(kernel f(%p: *i32, %n: i32) {
    %q = add_ptr %p, %n : *i32
    for %n, %n, %n (%i: i32) {
      %x = load %q : i32
      store %p, %x
      yield
    }
  })");
}

TEST(CarryOffsets, ATileOfPointersBecomesOneScalar) {
  const auto carry_all = [](ir::Function& function) { carry_offsets(function, 0); };
  expect_rewrite(carry_all, R"(kernel f(%p: *i32, %n: i32) {
    %first = broadcast %p : *i32[8]
    %steps = broadcast %n : i32[8]
    %last = for %n, %n, %n, %first : *i32[8] (%i: i32, %at: *i32[8]) {
      store %at, %steps
      %next = add_ptr %at, %steps : *i32[8]
      yield %next
    }
  })",
                 R"(kernel f(%p: *i32, %n: i32) {
    %first = broadcast %p : *i32[8]
    %steps = broadcast %n : i32[8]
    %zero = constant : i64
    %total = for %n, %n, %n, %zero : i64 (%i: i32, %offset: i64) {
      %offsets = broadcast %offset : i64[8]
      %at = add_ptr %first, %offsets : *i32[8]
      store %at, %steps
      %step = ext.s %n : i64
      %next = add %offset, %step : i64
      yield %next
    }
  })");
}

TEST(AdvanceLoads, MovesOnlyASmallLoadBeforeTheDot) {
  const auto advance = [](ir::Function& function) { advance_loads(function, 64, 256); };
  expect_rewrite(advance, R"(kernel f(%p: *f32[8], %q: *f32[16,16], %a: f32[16,16]) {
    %d = dot %a, %a, %a : f32[16,16]
    %small = load %p : f32[8]
    %large = load %q : f32[16,16]
    print %d, %small, %large {dims=[0, 0, 0]}
  })",
                 R"(kernel f(%p: *f32[8], %q: *f32[16,16], %a: f32[16,16]) {
    %small = load %p : f32[8]
    %d = dot %a, %a, %a : f32[16,16]
    %large = load %q : f32[16,16]
    print %d, %small, %large {dims=[0, 0, 0]}
  })");
}

TEST(AdvanceLoads, LeavesALoadThatAStoreMayReach) {
  constexpr std::string_view kText = R"(kernel f(%p: *f32[8], %q: *f32[16,16], %a: f32[16,16]) {
    %d = dot %a, %a, %a : f32[16,16]
    store %q, %d
    %small = load %p : f32[8]
    print %small {dims=[0]}
  })";
  expect_rewrite([](ir::Function& function) { advance_loads(function, 64, 256); }, kText, kText);
}

TEST(PrefetchLoads, MasksTheLoadForATripThatNeverComes) {
  const auto prefetch = [](ir::Function& function) {
    prefetch_loads(function, [](const ir::Op&, const ir::Op&) { return true; });
    simplify(function);
  };
  expect_rewrite(prefetch, R"(kernel f(%p: *i32, %n: i32) {
    %zero = constant : i32
    %one = constant {bits=1} : i32
    %sum = for %zero, %n, %one, %zero : i32 (%i: i32, %acc: i32) {
      %at = add_ptr %p, %i : *i32
      %x = load %at : i32
      %more = add %acc, %x : i32
      yield %more
    }
    store %p, %sum
  })",
                 R"(kernel f(%p: *i32, %n: i32) {
    %2 = constant : i32
    %3 = constant {bits=1} : i32
    %4 = cmp.i %2, %n {predicate=lt} : i1
    %5 = load %p, %4 : i32
    %6, %7 = for %2, %n, %3, %2, %5 : i32, i32 (%8: i32, %9: i32, %10: i32) {
      %11 = sub %n, %8 : i32
      %12 = cmp.i %3, %11 {predicate=lt.u} : i1
      %13 = add %8, %3 : i32
      %14 = select %12, %13, %8 : i32
      %15 = add_ptr %p, %14 : *i32
      %16 = load %15, %12 : i32
      %17 = add %9, %10 : i32
      yield %17, %16
    }
    store %p, %6
  })");
}

TEST(SelectOthers, LoadsZerosAndSelects) {
  const auto all = [](ir::Function& function) { select_others(function, [](const ir::Op&) { return true; }); };
  expect_rewrite(all, R"(kernel f(%p: *i32, %mask: i1, %other: i32) {
    %x = load %p, %mask, %other : i32
    store %p, %x
  })",
                 R"(kernel f(%p: *i32, %mask: i1, %other: i32) {
    %3 = load %p, %mask : i32
    %4 = select %mask, %3, %other : i32
    store %p, %4
  })");
}

TEST(UnrollLoops, LeavesALoopForTheLastTrips) {
  const auto unroll = [](ir::Function& function) {
    unroll_loops(function);
    simplify(function);
  };
  expect_rewrite(unroll, R"(kernel f(%p: *i32) {
    %zero = constant : i32
    %one = constant {bits=1} : i32
    %five = constant {bits=5} : i32
    for %zero, %five, %one {unroll=2} (%i: i32) {
      store %p, %i
      yield
    }
  })",
                 R"(kernel f(%p: *i32) {
    %1 = constant : i32
    %2 = constant {bits=1} : i32
    %3 = constant {bits=4} : i32
    %4 = constant {bits=2} : i32
    for %1, %3, %4 (%5: i32) {
      store %p, %5
      %6 = add %5, %2 : i32
      store %p, %6
      yield
    }
    store %p, %3
  })");
}

TEST(FlattenScalings, SelectsTheFactor) {
  const auto flatten = [](ir::Function& function) { flatten_scalings(function, 1); };
  expect_rewrite(flatten, R"(kernel f(%p: *f32[8], %c: i1, %x: f32[8], %y: f32[8]) {
    %r = if %c : f32[8] () {
      %scaled = mul.f %x, %y : f32[8]
      yield %scaled
    } () {
      yield %x
    }
    store %p, %r
  })",
                 R"(kernel f(%p: *f32[8], %c: i1, %x: f32[8], %y: f32[8]) {
    %4 = broadcast %c : i1[8]
    %5 = constant {bits=0x3f800000} : f32[8]
    %6 = select %4, %y, %5 : f32[8]
    %7 = mul.f %x, %6 : f32[8]
    store %p, %7
  })");
}

TEST(ExpandDots, FoldsASumIntoTheDot) {
  const auto expand = [](ir::Function& function) { expand_dots(function, true); };
  expect_rewrite(expand, R"(kernel f(%p: *f32[16,16], %a: f16[16,16], %c: f32[16,16]) {
    %zero = constant : f32[16,16]
    %d = dot %a, %a, %zero : f32[16,16]
    %sum = add.f %c, %d : f32[16,16]
    store %p, %sum
  })",
                 R"(kernel f(%p: *f32[16,16], %a: f16[16,16], %c: f32[16,16]) {
    %3 = dot %a, %a, %c : f32[16,16]
    store %p, %3
  })");
}

TEST(ExpandViews, GivesPointersAndAMask) {
  const auto expand = [](ir::Function& function) {
    expand_views(function, [](const ir::Op&) { return false; });
    simplify(function);
  };
  expect_rewrite(expand, R"(kernel f(%p: *f32, %extent: i64, %first: i32, %x: f32[8]) {
    %one = constant {bits=1} : i64
    view_store %p, %extent, %one, %first, %x {dims=[0]}
  })",
                 R"(kernel f(%p: *f32, %extent: i64, %first: i32, %x: f32[8]) {
    %4 = ext.s %first : i64
    %5 = add_ptr %p, %4 : *f32
    %6 = arange : i32[8]
    %7 = ext.s %6 : i64[8]
    %8 = broadcast %5 : *f32[8]
    %9 = add_ptr %8, %7 : *f32[8]
    %10 = sub %extent, %4 : i64
    %11 = constant : i64
    %12 = max.s %10, %11 : i64
    %13 = constant {bits=8} : i64
    %14 = min.s %12, %13 : i64
    %15 = trunc %14 : i32
    %16 = broadcast %15 : i32[8]
    %17 = cmp.i %6, %16 {predicate=lt} : i1[8]
    %18 = sub %11, %4 : i64
    %19 = max.s %18, %11 : i64
    %20 = min.s %19, %13 : i64
    %21 = trunc %20 : i32
    %22 = broadcast %21 : i32[8]
    %23 = cmp.i %6, %22 {predicate=ge} : i1[8]
    %24 = and %17, %23 : i1[8]
    store %9, %x, %24
  })");
}

TEST(WidenIndices, WidensWhatReachesAnAddressAndNothingElse) {
  const auto widen = [](ir::Function& function) { widen_indices(function); };
  expect_rewrite(widen, R"(kernel f(%p: *i32, %row: i32, %pitch: i32) {
    %offset = mul %row, %pitch : i32
    %value = add %row, %pitch : i32
    %at = add_ptr %p, %offset : *i32
    store %at, %value
  })",
                 R"(kernel f(%p: *i32, %row: i32, %pitch: i32) {
    %3 = ext.s %row : i64
    %4 = ext.s %pitch : i64
    %5 = mul %3, %4 : i64
    %6 = add %row, %pitch : i32
    %7 = add_ptr %p, %5 : *i32
    store %7, %6
  })");
}

TEST(DropIgnoredHints, DropsOneOnAnArgument) {
  const auto drop = [](ir::Function& function) {
    drop_ignored_hints(function);
    simplify(function);
  };
  expect_rewrite(drop, R"(kernel f(%p: *i32, %n: i32) {
    %promised = hint %n {hint=multiple_of, dims=[16]} : i32
    store %p, %promised
  })",
                 R"(kernel f(%p: *i32, %n: i32) {
    store %p, %n
  })");
}

TEST(LoopOverLongRows, StoresAPartAtATime) {
  expect_rewrite([](ir::Function& function) { loop_over_long_rows(function, 1); }, R"(kernel f(%p: *i32) {
    %i = arange : i32[256]
    %base = broadcast %p : *i32[256]
    %at = add_ptr %base, %i : *i32[256]
    store %at, %i
  })",
                 R"(kernel f(%p: *i32) {
    %zero = constant : i32
    %length = constant {bits=256} : i32
    %part = constant {bits=64} : i32
    for %zero, %length, %part (%first: i32) {
      %base = broadcast %p : *i32[64]
      %steps = arange : i32[64]
      %firsts = broadcast %first : i32[64]
      %i = add %steps, %firsts : i32[64]
      %at = add_ptr %base, %i : *i32[64]
      store %at, %i
      yield
    }
  })");
}

TEST(SplitTiles, ThreeElementsBecomePowersOfTwo) {
  const auto split = [](ir::Function& function) {
    split_tiles(function);
    simplify(function);
  };
  expect_rewrite(split, R"(kernel f(%p: *i32) {
    %i = arange : i32[3]
    %base = broadcast %p : *i32[3]
    %at = add_ptr %base, %i : *i32[3]
    store %at, %i
  })",
                 R"(kernel f(%p: *i32) {
    %1 = arange : i32[4]
    %2 = broadcast %p : *i32[4]
    %3 = add_ptr %2, %1 : *i32[4]
    %4 = constant {bits=3} : i32[4]
    %5 = cmp.i %1, %4 {predicate=lt} : i1[4]
    store %3, %1, %5
  })");
}

}  // namespace
}  // namespace tilec::passes
