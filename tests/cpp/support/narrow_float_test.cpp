#include "support/narrow_float.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

namespace tilec {
namespace {

TEST(NarrowFloat, EveryCodeSurvivesARoundTrip) {
  for (const FloatFormat format : {kF16, kBF16, kF8E4M3, kF8E5M2}) {
    for (uint32_t code = 0; code < 2U << (format.exponent_bits + format.mantissa_bits); ++code) {
      const float value = decode_float(code, format);
      if (std::isnan(value)) continue;
      ASSERT_EQ(encode_float(value, format), code);
    }
  }
}

TEST(NarrowFloat, RoundsTiesToEvenAndSaturatesOnRequest) {
  EXPECT_EQ(decode_float(encode_float(2049, kF16), kF16), 2048);
  EXPECT_EQ(decode_float(encode_float(2051, kF16), kF16), 2052);
  EXPECT_EQ(decode_float(encode_float(2051, kF16, Rounding::TowardZero), kF16), 2050);
  EXPECT_EQ(decode_float(encode_float(65520, kF16), kF16), std::numeric_limits<float>::infinity());
  EXPECT_EQ(decode_float(encode_float(-1e9, kF8E4M3, Rounding::NearestEven, true), kF8E4M3), -448);
}

TEST(NarrowFloat, TheBranchFreeFormsAgreeWithTheGeneralOnes) {
  for (uint64_t bits = 0; bits < uint64_t{1} << 32; bits += 0x1000 * 7 + (bits >> 15 & 1)) {
    const auto value = std::bit_cast<float>(static_cast<uint32_t>(bits));
    ASSERT_EQ(float_to_f16(value), encode_float(value, kF16)) << value;
    ASSERT_EQ(float_to_bf16(value), encode_float(value, kBF16)) << value;
    if (std::isnan(value)) continue;
    ASSERT_EQ(f16_to_float(float_to_f16(value)), decode_float(float_to_f16(value), kF16)) << value;
  }
}

}  // namespace
}  // namespace tilec
