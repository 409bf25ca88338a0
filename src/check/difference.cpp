#include "check/difference.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "support/bits.h"

namespace tilec::check {

Difference difference_between(std::span<const std::byte> first, std::span<const std::byte> second, ir::Scalar type) {
  const int size = ir::byte_width(type);
  const auto bits_at = [&](std::span<const std::byte> bytes, size_t index) {
    uint64_t bits = 0;
    std::memcpy(&bits, bytes.data() + index * size, size);
    return bits;
  };
  const auto number = [&](uint64_t bits) {
    return ir::is_float(type) ? ir::float_value(type, bits) : static_cast<double>(sign_extend(bits, 8 * size));
  };
  Difference result;
  double total = 0;
  double weight = 0;
  for (size_t index = 0; index < std::min(first.size(), second.size()) / size; ++index) {
    const uint64_t left = bits_at(first, index);
    const uint64_t right = bits_at(second, index);
    const double a = number(left);
    const double b = number(right);
    const bool is_finite = std::isfinite(a) && std::isfinite(b);
    if (is_finite) {
      result.magnitude = std::max({result.magnitude, std::abs(a), std::abs(b)});
      weight += std::max(std::abs(a), std::abs(b));
    }
    if (left == right || (std::isnan(a) && std::isnan(b))) continue;
    // The sign of a type is not known, so integers are compared round their circle.
    const double gap = !is_finite ? INFINITY : ir::is_float(type) ? a - b : number(left - right);
    total += gap;
    if (std::abs(gap) > result.largest) result = {std::abs(gap), index, a, b, result.magnitude};
  }
  result.of_totals = total == 0 ? 0 : std::abs(total) / weight;
  return result;
}

}  // namespace tilec::check
