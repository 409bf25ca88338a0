// The elements of an index tile are mostly a few registers plus constants. In 64 bits, adding and comparing takes four
// instructions for each. The gap between the two registers, cut to 32 bits, decides it in one.

#include <algorithm>
#include <set>
#include <utility>

#include "gpu/lower/ops.h"

namespace tilec::gpu {
namespace {

using ir::Predicate;

constexpr int64_t kWidestGap = int64_t{1} << 30;
/// Finding a gap takes about ten instructions.
constexpr size_t kLeastUsesOfGap = 6;

/// Whether `value` is far enough from both ends of its range that no sum or difference below wraps.
bool is_index(const thread::Builder& b, Operand value) {
  return b.possible_bits(value.base()) >> 62 == 0 && value.offset >= 0 && value.offset < kWidestGap;
}

bool has_gap(const thread::Builder& b, Operand x, Operand y, bool is_signed) {
  if (is_index(b, x) && is_index(b, y)) return true;
  return is_signed && ((is_index(b, x) && y.offset == 0) || (x.offset == 0 && is_index(b, y)));
}

/// How far the register of `y` is above that of `x`, to at most kWidestGap either way.
Operand gap_between(thread::Builder& b, Operand x, Operand y, bool are_modest) {
  const auto at_least = [&](Operand value, int64_t least) {
    return b.pure("max.s64", Width::B64, {value, i64(least)});
  };
  // All negative numbers compare alike with an index.
  const auto base = [&](Operand value) {
    return are_modest || is_index(b, value) ? value.base() : at_least(value, -1);
  };
  return b.low_word(b.pure("min.s64", Width::B64, {at_least(b.sub(base(y), base(x)), -kWidestGap), i64(kWidestGap)}));
}

/// Of either sign, and far from both ends of the range.
bool is_modest(const analysis::Range& range) { return range.low >= INT64_MIN / 4 && range.high <= INT64_MAX / 4; }

}  // namespace

Operands lower_wide_comparison(Context& context, const ir::Op& op, const Operands& left, const Operands& right) {
  thread::Builder& b = context.b;
  const Predicate predicate = op.attributes.predicate;
  const bool is_signed = predicate < Predicate::LtU;
  const analysis::FactTable& facts = context.plan.facts;
  const auto is_near = [](const Operand& one) { return one.offset >= 0 && one.offset < kWidestGap; };
  const bool are_modest = is_signed && is_modest(facts[op.operands[0]].range) &&
                          is_modest(facts[op.operands[1]].range) && std::ranges::all_of(left, is_near) &&
                          std::ranges::all_of(right, is_near);
  Operands results;
  std::vector<size_t> candidates;
  std::set<std::pair<uint32_t, uint32_t>> gaps;
  std::set<uint32_t> tests;
  for (size_t i = 0; i < left.size(); ++i) {
    results.push_back(b.compare(predicate, left[i], right[i]));
    if (results[i].is_constant() || !(are_modest || has_gap(b, left[i], right[i], is_signed))) continue;
    candidates.push_back(i);
    gaps.emplace(left[i].reg, right[i].reg);
    tests.insert(results[i].reg);
  }
  if (tests.size() < kLeastUsesOfGap * gaps.size()) return results;
  for (const size_t i : candidates) {
    results[i] = b.compare(thread::as_signed(predicate), i32(left[i].offset - right[i].offset),
                           gap_between(b, left[i], right[i], are_modest));
  }
  return results;
}

}  // namespace tilec::gpu
