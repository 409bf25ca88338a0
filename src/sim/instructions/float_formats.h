#pragma once

// What the floating-point instructions share: the formats, and rounding.

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "sim/ptx/program.h"
#include "support/narrow_float.h"

namespace tilec::sim {

/// The value of a scalar float type's bits, exactly. tf32 drops its low 13 bits, as the tensor cores do.
double float_value(uint64_t bits, Type type);

/// Rounds once to a scalar float type. With `finite`, what is too large gives the largest finite number.
uint64_t float_bits(double value, Type type, Round round = Round::NearestEven, bool finite = false);

/// A handler that runs `instruction.inner` with the host's rounding mode set to `instruction.round`.
void run_with_rounding(Warp& warp, const Instruction& instruction, Mask mask);

/// The GPU makes only one NaN in f32.
inline float canonical(float value) { return std::isnan(value) ? std::bit_cast<float>(0x7FFFFFFF) : value; }

/// Gives zero, of the same sign, for a magnitude below `smallest`.
template <class T>
T flush_below(T value, T smallest) {
  return std::fabs(value) < smallest ? std::copysign(T{0}, value) : value;
}

template <class T>
T flush_subnormal(T value) {
  return flush_below(value, std::numeric_limits<T>::min());
}

/// What `.sat` does: NaN gives zero.
template <class T>
T clamp_to_unit(T value) {
  return value > 0 ? (value < 1 ? value : T{1}) : T{0};
}

}  // namespace tilec::sim
