#include <gmock/gmock.h>

#include <numeric>

#include "run_text.h"

namespace tilec::cpu {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::string_view kDouble = R"(
kernel twice(%x: *i32, %n: i32) {
  %pid = program_id : i32
  %size = constant {bits=8} : i32
  %first = mul %pid, %size : i32
  %firsts = broadcast %first : i32[8]
  %lanes = arange : i32[8]
  %at = add %firsts, %lanes : i32[8]
  %ns = broadcast %n : i32[8]
  %live = cmp.i %at, %ns {predicate=lt} : i1[8]
  %xs = broadcast %x : *i32[8]
  %p = add_ptr %xs, %at : *i32[8]
  %v = load %p, %live : i32[8]
  %w = add %v, %v : i32[8]
  store %p, %w, %live
})";

TEST(Executor, MaskStopsAtTheEnd) {
  std::vector<int32_t> x(12, 3);
  TextLaunch(kDouble).run(2, x, 11);
  EXPECT_EQ(std::accumulate(x.begin(), x.end(), 0), 11 * 6 + 3);
}

TEST(Executor, EveryProgramRunsOnceOnManyThreads) {
  std::vector<int32_t> x(800'000, 1);
  TextLaunch kernel(kDouble);
  kernel.launch.threads = 4;
  kernel.run(100'000, x, 800'000);
  EXPECT_EQ(std::count(x.begin(), x.end(), 2), 800'000);
}

TEST(Executor, StrayAccessesAreDroppedWithOneWarningForEachLine) {
  std::vector<int32_t> x(10, 3);
  TextLaunch kernel(kDouble);
  kernel.run(100, x, 800);
  EXPECT_THAT(x, Each(6));
  EXPECT_THAT(kernel.warnings, ElementsAre(HasSubstr("<ir>:13"), HasSubstr("tilec check")));
}

TEST(Executor, AsksTheHostAboutOtherStorages) {
  std::vector<int32_t> hidden(8, 5);
  const auto address = reinterpret_cast<uint64_t>(hidden.data());
  TextLaunch kernel(kDouble);
  kernel.launch.more_storages = [&] { return std::vector<Storage>{{address, 32}}; };
  kernel.run(1, static_cast<int64_t>(address), 8);
  EXPECT_THAT(hidden, Each(10));
  EXPECT_TRUE(kernel.warnings.empty());
}

TEST(Executor, AffineTileWrapsAsItsElementsWould) {
  std::vector<int64_t> out(4);
  TextLaunch(R"(
kernel wrap(%out: *i64, %base: i32) {
  %lanes = arange : i32[4]
  %bases = broadcast %base : i32[4]
  %sum = add %bases, %lanes : i32[4]
  %wide = ext.s %sum : i64[4]
  %outs = broadcast %out : *i64[4]
  %p = add_ptr %outs, %lanes : *i64[4]
  store %p, %wide
})")
      .run(1, out, INT32_MAX - 1);
  EXPECT_THAT(out, ElementsAre(INT32_MAX - 1, INT32_MAX, INT32_MIN, INT32_MIN + 1));
}

TEST(Executor, GatheredRowsLoadTransposed) {
  std::vector<int32_t> x = {0, 1, 2, 10, 11, 12, 20, 21, 22};
  std::vector<int32_t> starts = {6, 0};
  std::vector<int32_t> out(6);
  TextLaunch(R"(
kernel gather(%x: *i32, %starts: *i32, %out: *i32) {
  %zero = constant : i32
  %one = constant {bits=1} : i64
  %two = constant {bits=2} : i64
  %row = view_load %starts, %one, %two, %two, %one, %zero, %zero : i32[1,2]
  %rows = broadcast %row : i32[3,2]
  %lanes = arange : i32[3]
  %column = reshape %lanes : i32[3,1]
  %columns = broadcast %column : i32[3,2]
  %at = add %rows, %columns : i32[3,2]
  %xs = broadcast %x : *i32[3,2]
  %p = add_ptr %xs, %at : *i32[3,2]
  %v = load %p : i32[3,2]
  view_store %out, %two, %two, %two, %one, %zero, %zero, %v
})")
      .run(1, x, starts, out);
  EXPECT_THAT(out, ElementsAre(20, 0, 21, 1, 22, 2));
}

TEST(Executor, CombinersSeeTheirOperandsInOrderOnAnyExtent) {
  // The combiner keeps its right side unless that is zero.
  std::vector<int32_t> x = {4, 0, 7, 0, 0, 9, 0};
  std::vector<int32_t> last(1);
  TextLaunch(R"(
kernel fill_forward(%x: *i32, %last: *i32) {
  %lanes = arange : i32[7]
  %xs = broadcast %x : *i32[7]
  %p = add_ptr %xs, %lanes : *i32[7]
  %v = load %p : i32[7]
  %zero = constant : i32
  %filled = scan %v : i32[7] (%a: i32, %b: i32) {
    %empty = cmp.i %b, %zero : i1
    %kept = select %empty, %a, %b : i32
    yield %kept
  }
  %final = reduce %v : i32 (%c: i32, %d: i32) {
    %none = cmp.i %d, %zero : i1
    %chosen = if %none : i32 () {
      yield %c
    } () {
      yield %d
    }
    yield %chosen
  }
  store %p, %filled
  store %last, %final
})")
      .run(1, x, last);
  EXPECT_THAT(x, ElementsAre(4, 4, 7, 7, 7, 9, 9));
  EXPECT_EQ(last[0], 9);
}

/// Every program adds one, then waits until the count is `n`, counting its attempts.
constexpr std::string_view kBarrier = R"(
kernel barrier(%count: *i32, %n: i32) {
  %zero = constant : i32
  %one = constant {bits=1} : i32
  %ticket = atomic %count, %one : i32
  %attempts = while %zero : i32 (%a: i32) {
    %seen = atomic %count, %zero : i32
    %short = cmp.i %seen, %n {predicate=lt} : i1
    yield %short
  } (%b: i32) {
    %next = add %b, %one : i32
    yield %next
  }
})";

TEST(Executor, WaitingProgramsLetLaterOnesRun) {
  for (const int threads : {1, 4}) {
    std::vector<int32_t> count(1);
    TextLaunch kernel(kBarrier);
    kernel.launch.threads = threads;
    kernel.run(3000, count, 3000);
    EXPECT_EQ(count[0], 3000);
  }
}

TEST(Executor, DeadlockIsAnErrorAtTheLoop) {
  std::vector<int32_t> count(1);
  EXPECT_THAT([&] { TextLaunch(kBarrier).run(5, count, 6); },
              ThrowsMessage<ExecutionError>(AllOf(HasSubstr("<ir>:6"), HasSubstr("5 programs are waiting"))));
}

TEST(Executor, PollCancelsALongLaunch) {
  TextLaunch kernel(R"(
kernel long(%n: i64) {
  %one = constant {bits=1} : i64
  for %one, %n, %one (%i: i64) {
    yield
  }
})");
  kernel.launch.threads = 3;
  kernel.launch.poll = [] { throw std::runtime_error("interrupted"); };
  EXPECT_THAT([&] { kernel.run(64, INT64_MAX); }, ThrowsMessage<std::runtime_error>("interrupted"));
}

TEST(Executor, PrintsAndAsserts) {
  TextLaunch kernel(R"(
kernel speak(%limit: i32) {
  %lanes = arange : i32[2]
  print %lanes {text="lane", dims=[1]}
  %limits = broadcast %limit : i32[2]
  %fits = cmp.i %lanes, %limits {predicate=lt} : i1[2]
  assert %fits {text="too far"}
})");
  EXPECT_THAT([&] { kernel.run(1, 1); }, ThrowsMessage<ExecutionError>(HasSubstr("at element [1]: too far")));
  EXPECT_EQ(kernel.printed, "pid (0, 0, 0) idx (0) lane: 0\npid (0, 0, 0) idx (1) lane: 1\n");
}

TEST(Executor, DescriptorsAreValidatedAndPadded) {
  TextLaunch kernel(R"(
kernel corner(%x: *i32, %out: *i32, %rows: i64, %stride: i64) {
  %one = constant {bits=1} : i64
  %three = constant {bits=3} : i64
  %two = constant {bits=2} : i32
  %zero = constant : i32
  check_descriptor %x, %rows, %three, %stride, %one {dims=[2, 2]}
  %block = view_load %x, %rows, %three, %stride, %one, %two, %two {dims=[0, 1]} : i32[2,2]
  %pair = ext.s %two : i64
  view_store %out, %pair, %pair, %pair, %one, %zero, %zero, %block
})");
  std::vector<int32_t> x(12);
  std::iota(x.begin(), x.end(), 0);
  std::vector<int32_t> out(4, -1);
  kernel.run(1, x, out, 3, 4);
  EXPECT_THAT(out, ElementsAre(10, 0, 0, 0));
  EXPECT_THAT([&] { kernel.run(1, x, out, 3, 3); }, ThrowsMessage<ExecutionError>(HasSubstr("12 bytes")));
  EXPECT_THAT([&] { kernel.run(1, x, out, 4, 4); }, ThrowsMessage<ExecutionError>(HasSubstr("passes the end by 12")));
}

}  // namespace
}  // namespace tilec::cpu
