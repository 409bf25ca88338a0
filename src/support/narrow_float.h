#pragma once

#include <bit>
#include <cstdint>

namespace tilec {

/// A binary floating-point format narrower than fp32.
struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  bool has_infinity;  ///< Without one, the top exponent holds numbers too and only all-ones is NaN.
};

inline constexpr FloatFormat kF16{5, 10, true};
inline constexpr FloatFormat kBF16{8, 7, true};
inline constexpr FloatFormat kF8E4M3{4, 3, false};
inline constexpr FloatFormat kF8E5M2{5, 2, true};

enum class Rounding : uint8_t { NearestEven, TowardZero };

/// Rounds `value` once. With `saturate`, infinities and values past the range give the largest finite number, as
/// `cvt.satfinite` does. NaN gives the all-ones pattern with a clear sign, as the GPU does.
uint32_t encode_float(double value, FloatFormat format, Rounding rounding = Rounding::NearestEven,
                      bool saturate = false);

/// Exact.
float decode_float(uint32_t bits, FloatFormat format);

// Branch-free forms of the common conversions, which compilers vectorise. They agree with the general ones.

inline float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  return static_cast<uint16_t>((bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FFF : rounded);
}

inline float f16_to_float(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7FFFU;
  const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7C00 ? 224U << 23 : 112U << 23);
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
  return std::bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | ((bits & 0x8000U) << 16));
}

inline uint16_t float_to_f16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  // Adding 0.5 leaves a subnormal's bits, already rounded, at the bottom of the mantissa.
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000;
  const uint32_t normal = (magnitude - (112U << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13;
  const uint32_t finite = magnitude < (113U << 23) ? subnormal : normal;
  const uint32_t result = (magnitude >= (143U << 23) ? 0x7C00 : finite) | ((bits >> 16) & 0x8000);
  return static_cast<uint16_t>(magnitude > 0x7F800000 ? 0x7FFF : result);
}

}  // namespace tilec
