#include "sim/instructions/float_formats.h"

#include <algorithm>
#include <array>
#include <cfenv>

namespace tilec::sim {
namespace {

constexpr FloatFormat kTF32{8, 10, true};
constexpr FloatFormat kF32{8, 23, true};
constexpr int kDroppedTf32Bits = 13;

/// e2m1 has neither infinity nor NaN.
constexpr std::array<double, 8> kE2M1Magnitudes{0, 0.5, 1, 1.5, 2, 3, 4, 6};

uint64_t e2m1_bits(double value) {
  if (std::isnan(value)) return 7;
  uint64_t code = 0;
  for (; code < 7; ++code) {
    const double halfway = (kE2M1Magnitudes[code] + kE2M1Magnitudes[code + 1]) / 2;
    if (std::fabs(value) < halfway || (std::fabs(value) == halfway && code % 2 == 0)) break;
  }
  return code | (std::signbit(value) ? 8 : 0);
}

uint32_t round_to(double value, FloatFormat format, Round round, bool finite) {
  if (round == Round::NearestEven || !std::isfinite(value)) {
    return encode_float(value, format, Rounding::NearestEven, finite);
  }
  if (round == Round::NearestAway) {
    const double nudged = value == 0 ? value : std::nextafter(value, 2 * value);
    return encode_float(nudged, format, Rounding::NearestEven, finite);
  }
  const uint32_t truncated = encode_float(value, format, Rounding::TowardZero);
  const bool goes_outward = round == (value < 0 ? Round::Down : Round::Up) && decode_float(truncated, format) != value;
  return truncated + (goes_outward ? 1 : 0);
}

}  // namespace

double float_value(uint64_t bits, Type type) {
  const auto word = static_cast<uint32_t>(bits);
  switch (type) {
    case Type::F16: return f16_to_float(static_cast<uint16_t>(word));
    case Type::BF16: return bf16_to_float(static_cast<uint16_t>(word));
    case Type::TF32: return std::bit_cast<float>(word >> kDroppedTf32Bits << kDroppedTf32Bits);
    case Type::F32: return std::bit_cast<float>(word);
    case Type::F64: return std::bit_cast<double>(bits);
    case Type::E4M3: return decode_float(word & 0xFF, kF8E4M3);
    case Type::E5M2: return f16_to_float(static_cast<uint16_t>(word << 8));
    case Type::E2M1: return (word & 8) != 0 ? -kE2M1Magnitudes[word & 7] : kE2M1Magnitudes[word & 7];
    default: TILEC_UNREACHABLE();
  }
}

uint64_t float_bits(double value, Type type, Round round, bool finite) {
  switch (type) {
    case Type::F16: return round_to(value, kF16, round, finite);
    case Type::BF16: return round_to(value, kBF16, round, finite);
    case Type::TF32: return round_to(value, kTF32, round, finite) << kDroppedTf32Bits;
    case Type::F32:
      if (round != Round::NearestEven) return round_to(value, kF32, round, finite);
      return std::bit_cast<uint32_t>(canonical(static_cast<float>(value)));
    case Type::F64: return std::bit_cast<uint64_t>(value);
    case Type::E4M3: return round_to(value, kF8E4M3, round, finite);
    case Type::E5M2: return round_to(value, kF8E5M2, round, finite);
    case Type::E2M1: return e2m1_bits(value);
    default: TILEC_UNREACHABLE();
  }
}

void run_with_rounding(Warp& warp, const Instruction& instruction, Mask mask) {
  constexpr std::array kHostModes{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  // The compiler cannot move arithmetic out of a call through a pointer, so it does run in this mode.
  std::fesetround(kHostModes[static_cast<size_t>(instruction.round)]);
  instruction.inner(warp, instruction, mask);
  std::fesetround(FE_TONEAREST);
}

}  // namespace tilec::sim
