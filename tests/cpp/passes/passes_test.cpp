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

}  // namespace
}  // namespace tilec::passes
