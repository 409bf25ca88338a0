#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "cpu/elements/float_math.h"
#include "cpu/elements/libdevice.h"
#include "cpu/elements/loops.h"
#include "cpu/elements/multiply.h"

namespace tilec::cpu {
namespace {

using ir::Scalar;

/// Floats of every exponent and sign, infinities and NaNs among them.
std::vector<float> sample_floats() {
  std::vector<float> samples = {INFINITY, -INFINITY};
  for (uint64_t bits = 0; bits < uint64_t{1} << 32; bits += 1 << 16) {
    samples.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    samples.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits + bits % 65521)));
  }
  return samples;
}

double worst_ulps(float (*ours)(float), double (*exact)(double)) {
  double worst = 0;
  for (const float x : sample_floats()) {
    const double wanted = exact(x);
    const auto rounded = static_cast<float>(wanted);
    if (ours(x) == rounded || (std::isnan(wanted) && std::isnan(ours(x)))) continue;
    const double ulps = std::fabs(ours(x) - wanted) / std::ldexp(1.0, std::max(std::ilogb(wanted), -126) - 23);
    worst = std::isnan(ulps) ? INFINITY : std::max(worst, ulps);
  }
  return worst;
}

TEST(FloatMath, IsWithinItsStatedError) {
  EXPECT_LE(worst_ulps(exp_f32, std::exp), 1.0);
  EXPECT_LE(worst_ulps(exp2_f32, std::exp2), 2.0);
  EXPECT_LE(worst_ulps(erf_f32, std::erf), 2.0);
}

TEST(Conversions, Fp8AgreesWithTheGeneralRoutine) {
  const std::vector<float> samples = sample_floats();
  for (const Scalar scalar : {Scalar::F8E4M3, Scalar::F8E5M2}) {
    std::vector<uint8_t> narrow(samples.size());
    std::vector<float> wide(samples.size());
    const void* operands[] = {samples.data(), narrow.data()};
    float_conversion(Scalar::F32, scalar)(narrow.data(), operands, samples.size());
    float_conversion(scalar, Scalar::F32)(wide.data(), operands + 1, samples.size());
    for (size_t i = 0; i < samples.size(); ++i) {
      ASSERT_EQ(narrow[i], ir::float_bits(scalar, samples[i])) << samples[i];
      ASSERT_TRUE(std::isnan(samples[i]) ? std::isnan(wide[i]) : wide[i] == ir::float_value(scalar, narrow[i]));
    }
  }
}

TEST(Multiply, HandlesEveryEdgeOfItsBlocks) {
  std::mt19937 random(1);
  for (const ProductShape shape : {ProductShape{1, 1, 1}, {13, 83, 5}, {16, 64, 32}, {9, 16, 2}}) {
    const auto matrix = [&](int count) {
      std::vector<float> elements(count);
      for (float& element : elements) element = static_cast<float>(random() % 9);
      return elements;
    };
    const auto a = matrix(shape.m * shape.k);
    const auto b = matrix(shape.k * shape.n);
    auto wanted = matrix(shape.m * shape.n);
    std::vector<float> result(wanted.size());
    multiply(result.data(), a.data(), b.data(), wanted.data(), shape);
    for (int i = 0; i < shape.m * shape.n; ++i) {
      for (int k = 0; k < shape.k; ++k) wanted[i] += a[i / shape.n * shape.k + k] * b[k * shape.n + i % shape.n];
    }
    EXPECT_EQ(result, wanted);
  }
}

double call(std::string_view name, double x, double y = 0) {
  const auto function = find_libdevice({name, {Scalar::F64, Scalar::F64}, Scalar::F64});
  return std::bit_cast<double>(function({std::bit_cast<int64_t>(x), std::bit_cast<int64_t>(y)}));
}

TEST(Libdevice, InversesUndoTheirFunctions) {
  for (const double x : {1e-9, 0.3, 0.6, 1.5}) EXPECT_NEAR(call("erfinv", std::erf(-x)) / -x, 1, 1e-14);
  for (const double x : {-1.0, 0.2, 0.5, 3.0, 26.0}) EXPECT_NEAR(call("erfcinv", std::erfc(x)) / x, 1, 1e-14);
  EXPECT_NEAR(call("normcdfinv", 0.975), 1.959963984540054, 1e-14);
  EXPECT_NEAR(call("cyl_bessel_i1", -2), -1.590636854637329, 1e-14);
  EXPECT_EQ(call("sinpi", 1e15), 0);
}

TEST(Libdevice, RoundsAsTheNameSays) {
  EXPECT_EQ(call("dadd_ru", 1, 1e-30), std::nextafter(1.0, 2.0));
  EXPECT_EQ(call("dsub_rz", 1, 1e-30), std::nextafter(1.0, 0.0));
  EXPECT_EQ(call("dadd_rn", 1, 1e-30), 1);
  const auto floor = find_libdevice({"float2int_rd", {Scalar::F32}, Scalar::I32});
  EXPECT_EQ(static_cast<int32_t>(floor({std::bit_cast<int32_t>(-1.25F)})), -2);
  EXPECT_FALSE(find_libdevice({"nonsense", {Scalar::F32}, Scalar::F32}));
}

}  // namespace
}  // namespace tilec::cpu
