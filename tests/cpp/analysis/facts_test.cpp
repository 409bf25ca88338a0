#include "analysis/facts.h"

#include <gtest/gtest.h>

#include "ir/text.h"

namespace tilec::analysis {
namespace {

/// The facts of the last result of `body`, in which %i is `start + arange(64)` and %n is a tile of multiples of 16.
Facts facts_of(const std::string& start, const std::string& body) {
  const ir::Function function = ir::parse("kernel f(%start: i32 " + start + R"(, %size: i32 divisible=16) {
    %range = arange : i32[64]
    %starts = broadcast %start : i32[64]
    %n = broadcast %size : i32[64]
    %i = add %starts, %range : i32[64]
  )" + body + "\n}");
  return FactTable(function)[function.body().ops.back()->result()];
}

TEST(Facts, ARangeKeepsTheAlignmentOfItsStart) {
  const Facts facts = facts_of("divisible=8", "");
  EXPECT_EQ(facts.contiguous_run(1).size(), 6);
  EXPECT_EQ(facts.alignment, 3);
  EXPECT_EQ(facts.element_alignment(), 0);
}

TEST(Facts, AMaskIsConstantOverAlignedRuns) {
  EXPECT_EQ(facts_of("divisible=64", "%m = cmp.i %i, %n {predicate=lt} : i1[64]").constant_bits(), 15);
  EXPECT_EQ(facts_of("divisible=4", "%m = cmp.i %n, %i {predicate=gt} : i1[64]").constant_bits(), 3);
  EXPECT_EQ(facts_of("divisible=64", "%m = cmp.i %i, %n {predicate=le} : i1[64]").constant_bits(), 0);
}

TEST(Facts, ARemainderIsContiguousOnlyIfItsDividendIsNotNegative) {
  const std::string body = "%r = rem.s %i, %n : i32[64]";
  EXPECT_EQ(facts_of("divisible=64 non_negative", body).contiguous_run(1).size(), 4);
  EXPECT_EQ(facts_of("divisible=64", body).contiguous_run(1).size(), 0);
}

TEST(Facts, AQuotientByAPowerOfTwoIsARunOfRepeats) {
  const std::string body = "%two = constant {bits=2} : i32[64]\n %q = div.s %i, %two : i32[64]";
  const Facts facts = facts_of("divisible=64 non_negative", body);
  EXPECT_EQ(facts.constant_bits(), 1);
  EXPECT_EQ(facts.contiguous_run(1), (std::vector<uint32_t>{2, 4, 8, 16, 32}));
  EXPECT_EQ(facts.alignment, 5);
  EXPECT_EQ(facts_of("divisible=64", body).known, 0);
  EXPECT_EQ(facts_of("non_negative", body).known, 0);
}

TEST(Facts, WhatMayWrapKeepsNoSign) {
  EXPECT_FALSE(facts_of("non_negative", "").range.is_non_negative());
  EXPECT_FALSE(facts_of("non_negative", "%s = shl %starts, %range : i32[64]").range.is_non_negative());
  EXPECT_TRUE(facts_of("", "%s = and %i, %range : i32[64]").range.is_non_negative());
}

TEST(Facts, ATransposeMovesTheRun) {
  const Facts facts = facts_of("", "%a = reshape %i : i32[16,4]\n %t = trans %a {dims=[1,0]} : i32[4,16]");
  EXPECT_EQ(facts.contiguous_run(1), (std::vector<uint32_t>{16, 32, 1, 2, 4, 8}));
}

TEST(Facts, ALoopKeepsOnlyWhatEveryIterationDoes) {
  const Facts facts = facts_of("divisible=64", R"(
    %two = constant {bits=2} : i32[64]
    %last = for %start, %size, %size, %i : i32[64] (%k: i32, %at: i32[64]) {
      %next = add %at, %two : i32[64]
      yield %next
    })");
  EXPECT_EQ(facts.contiguous_run(1).size(), 6);
  EXPECT_EQ(facts.alignment, 1);
}

}  // namespace
}  // namespace tilec::analysis
