#include "support/narrow_float.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tilec {
namespace {

int bias_of(FloatFormat format) { return (1 << (format.exponent_bits - 1)) - 1; }

uint32_t all_ones(FloatFormat format) { return (1U << (format.exponent_bits + format.mantissa_bits)) - 1; }

uint32_t largest_finite(FloatFormat format) {
  return all_ones(format) - (format.has_infinity ? 1U << format.mantissa_bits : 1);
}

}  // namespace

uint32_t encode_float(double value, FloatFormat format, Rounding rounding, bool saturate) {
  if (std::isnan(value)) return all_ones(format);
  const uint32_t sign = std::signbit(value) ? all_ones(format) + 1 : 0;
  const uint32_t largest = largest_finite(format);
  if (std::isinf(value)) return sign | (saturate ? largest : largest + 1);
  if (value == 0) return sign;

  const int lowest_exponent = 1 - bias_of(format);
  const int exponent = std::max(std::ilogb(value), lowest_exponent);
  const double scaled = std::ldexp(std::fabs(value), format.mantissa_bits - exponent);
  const double whole = rounding == Rounding::NearestEven ? std::nearbyint(scaled) : std::trunc(scaled);
  // The mantissa's leading one, and any carry out of it, add into the exponent field.
  const uint32_t magnitude =
      (static_cast<uint32_t>(exponent - lowest_exponent) << format.mantissa_bits) + static_cast<uint32_t>(whole);
  if (magnitude <= largest) return sign | magnitude;
  return sign | (saturate || rounding == Rounding::TowardZero ? largest : largest + 1);
}

float decode_float(uint32_t bits, FloatFormat format) {
  const uint32_t magnitude = bits & all_ones(format);
  const float sign = (bits & (all_ones(format) + 1)) != 0 ? -1.0F : 1.0F;
  if (magnitude > largest_finite(format)) {
    const bool infinite = format.has_infinity && magnitude == largest_finite(format) + 1;
    return infinite ? sign * std::numeric_limits<float>::infinity() : std::numeric_limits<float>::quiet_NaN();
  }
  const int exponent = static_cast<int>(magnitude >> format.mantissa_bits);
  const uint32_t unit = 1U << format.mantissa_bits;
  const uint32_t mantissa = (magnitude & (unit - 1)) + (exponent != 0 ? unit : 0);
  return sign *
         std::ldexp(static_cast<float>(mantissa), std::max(exponent, 1) - bias_of(format) - format.mantissa_bits);
}

}  // namespace tilec
