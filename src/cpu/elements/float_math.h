#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

// Float functions without branches or calls, so that loops over them vectorise. They use no fused multiply-add, which
// would make the result depend on the processor.

namespace tilec::cpu {

template <class F>
using BitsOf = std::conditional_t<sizeof(F) == 4, uint32_t, uint64_t>;

/// As on the GPU, these skip a NaN and put -0 below +0.
template <class F>
F min_number(F a, F b) {
  const F tie = std::bit_cast<F>(std::bit_cast<BitsOf<F>>(a) | std::bit_cast<BitsOf<F>>(b));
  const F lesser = (b < a) | std::isnan(a) ? b : a;
  return a == b ? tie : lesser;
}
template <class F>
F max_number(F a, F b) {
  const F tie = std::bit_cast<F>(std::bit_cast<BitsOf<F>>(a) & std::bit_cast<BitsOf<F>>(b));
  const F greater = (b > a) | std::isnan(a) ? b : a;
  return a == b ? tie : greater;
}

/// c0 + x * (c1 + x * (c2 ...))
template <class... Rest>
float polynomial(float x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return c0;
  } else {
    return c0 + x * polynomial(x, rest...);
  }
}

/// Adding this to a float below 2^22 rounds it to an integer, which is then in the low bits of the sum.
inline constexpr float kRoundingShift = 0x1.8p23F;

/// exp(r) * 2^n for |r| <= ln(2) / 2, given n + kRoundingShift. Two scalings let subnormals round once.
inline float scaled_exp(float r, float shifted) {
  const float tail = polynomial(r, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040);
  const auto n = static_cast<int32_t>(std::bit_cast<uint32_t>(shifted) - std::bit_cast<uint32_t>(kRoundingShift));
  const auto power = [](int32_t exponent) { return std::bit_cast<float>(static_cast<uint32_t>(exponent + 127) << 23); };
  return (1.0F + (r + r * r * tail)) * power(n >> 1) * power(n - (n >> 1));
}

/// Within 1 ulp.
inline float exp_f32(float x) {
  // Masked lanes often hold -inf, and some processors are slow to underflow, so those skip the arithmetic.
  const bool vanishes = x < -104.0F;
  const float capped = x > 89.0F ? 89.0F : x;
  const float safe = vanishes ? 0.0F : capped;
  const float shifted = safe * 1.44269504F + kRoundingShift;
  const float n = shifted - kRoundingShift;
  // ln(2) in two parts, the first short enough for its product with n to be exact.
  const float value = scaled_exp((safe - n * 0x1.62e4p-1F) - n * 0x1.7f7d1cp-20F, shifted);
  return vanishes ? 0.0F : value;
}

/// Within 2 ulp, and exact at integers.
inline float exp2_f32(float x) {
  const bool vanishes = x < -151.0F;
  const float capped = x > 129.0F ? 129.0F : x;
  const float safe = vanishes ? 0.0F : capped;
  const float shifted = safe + kRoundingShift;
  const float value = scaled_exp((safe - (shifted - kRoundingShift)) * 0.693147181F, shifted);
  return vanishes ? 0.0F : value;
}

/// Within 2 ulp. The coefficients are least-squares fits of erf(x) / x - 1 below 1, and of log(erfc(x)) from 1 to 4.
inline float erf_f32(float x) {
  const float magnitude = std::fabs(x);
  const float near = x + x * polynomial(x * x, 0.128379166F, -0.376126269F, 0.112835975F, -0.0268543288F,
                                        0.00518931194F, -0.000801885497F, 7.88249705e-05F);
  const float beyond = (magnitude > 4.0F ? 4.0F : magnitude) - 1.0F;
  const float far = 1.0F - exp_f32(polynomial(beyond, -1.84960552F, -2.63896621F, -0.843126757F, -0.0414619432F,
                                              0.00981660523F, -0.0017650675F, 0.000167904428F));
  return magnitude < 1.0F ? near : std::copysign(far, x);
}

}  // namespace tilec::cpu
