#pragma once

#include <bit>
#include <cstdint>

namespace tilec {

/// A word whose lowest `count` bits are set, for 0 to 64.
constexpr uint64_t low_bits(int count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

/// The lowest `width` bits of `bits`, read as a signed number.
constexpr int64_t sign_extend(uint64_t bits, int width) {
  return static_cast<int64_t>(bits << (64 - width)) >> (64 - width);
}

constexpr bool is_power_of_two(int64_t value) { return value > 0 && (value & (value - 1)) == 0; }

/// The exponent of a power of two; other positive values round down.
constexpr int log2_of(int64_t value) { return 63 - std::countl_zero(static_cast<uint64_t>(value)); }

constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }

constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

}  // namespace tilec
