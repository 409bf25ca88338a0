#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>

#include "ir/function.h"

namespace tilec::analysis {

/// Bounds on every element of an integer value, read as signed. A boolean is 0 or 1.
struct Range {
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();

  static Range exactly(int64_t number) { return {number, number}; }
  /// Every value of this width.
  static Range whole(int bits) {
    const int64_t high = std::numeric_limits<int64_t>::max() >> (64 - bits);
    return bits == 1 ? Range{0, 1} : Range{-high - 1, high};
  }

  bool is_non_negative() const { return low >= 0; }
  /// The least range that holds both.
  Range joined(const Range& other) const { return {std::min(low, other.low), std::max(high, other.high)}; }

  bool operator==(const Range&) const = default;
};

/// How the range of an integer operation's result follows from those of its first two operands. What may wrap gets the
/// whole range of its type.
struct RangeRule {
  ir::OpKind kind = ir::OpKind::Add;
  uint8_t bits = 32;
  uint8_t operand_bits = 32;

  /// None if the operation has no rule.
  static std::optional<RangeRule> of(const ir::Function& function, const ir::Op& op);

  Range operator()(const Range& left, const Range& right) const;
  auto operator<=>(const RangeRule&) const = default;
};

/// The range of a Constant or an Arange.
std::optional<Range> constant_range(const ir::Function& function, const ir::Op& op);

/// The range of a For's index, from those of its bounds.
inline Range index_range(const Range& start, const Range& stop) {
  return {start.low, stop.high > start.low ? stop.high - 1 : start.low};
}

}  // namespace tilec::analysis
