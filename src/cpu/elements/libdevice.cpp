#include "cpu/elements/libdevice.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <string>

#include "support/bits.h"

namespace tilec::cpu {
namespace {

using ir::Scalar;
using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;
using Reals = const std::array<double, 4>&;
using Words = const LibdeviceOperands&;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// Reducing the argument first makes the zeros exact.
double sinpi(double x) {
  double reduced = std::remainder(x, 2.0);
  if (std::fabs(reduced) > 0.5) reduced = std::copysign(1.0, reduced) - reduced;
  return reduced == 0 ? std::copysign(0.0, x) : std::sin(pi * reduced);
}

double cospi(double x) { return std::sin(pi * (0.5 - std::fabs(std::remainder(x, 2.0)))); }

double erfcx(double x) {
  if (x < 25) return static_cast<double>(std::exp(static_cast<long double>(x) * x) * std::erfc(x));
  double sum = 1;
  double term = 1;
  for (int n = 1; n < 10; ++n) sum += term *= -(2 * n - 1) / (2 * x * x);
  return sum * inv_sqrtpi / x;
}

double erfinv(double y);

/// Newton's method on log(erfc), which is concave, so it converges from a start beyond the root.
double erfcinv(double y) {
  if (!(y > 0 && y < 2)) return y == 0 ? kInfinity : (y == 2 ? -kInfinity : kNan);
  if (y > 1.5) return -erfcinv(2 - y);
  if (y > 0.5) return erfinv(1 - y);
  double x = std::sqrt(-std::log(y));
  for (int step = 0; step < 7; ++step) {
    const double scaled = erfcx(x);
    x += (std::log(scaled) - x * x - std::log(y)) * scaled / (2 * inv_sqrtpi);
  }
  return x;
}

double erfinv(double y) {
  if (!(std::fabs(y) <= 0.5)) return std::fabs(y) <= 1 ? std::copysign(erfcinv(1 - std::fabs(y)), y) : kNan;
  double x = y / (2 * inv_sqrtpi);
  for (int step = 0; step < 5 && y != 0; ++step) x -= (std::erf(x) - y) * std::exp(x * x) / (2 * inv_sqrtpi);
  return x;
}

/// The modified Bessel function of order 0 or 1, by its series, whose terms all have one sign.
double bessel_i(int order, double x) {
  long double term = order == 0 ? 1 : x / 2;
  long double sum = term;
  if (std::fabs(x) > 720) return static_cast<double>(term) * kInfinity;
  for (int k = 1; std::fabs(term) > std::fabs(sum) * 1e-19L; ++k) {
    sum += term *= static_cast<long double>(x) * x / (4.0L * k * (k + order));
  }
  return std::isnan(x) ? x : static_cast<double>(sum);
}

double norm(Reals a) { return std::hypot(std::hypot(a[0], a[1]), std::hypot(a[2], a[3])); }

double lgamma(double x) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}

template <class Function>
struct Named {
  std::string_view name;
  Function* function;
};

/// Computed in double for both widths, and named as the double form is. Missing operands are 0.
constexpr Named<double(Reals)> kRealFunctions[] = {
    {"acos", [](Reals a) { return std::acos(a[0]); }},
    {"acosh", [](Reals a) { return std::acosh(a[0]); }},
    {"asin", [](Reals a) { return std::asin(a[0]); }},
    {"asinh", [](Reals a) { return std::asinh(a[0]); }},
    {"atan", [](Reals a) { return std::atan(a[0]); }},
    {"atan2", [](Reals a) { return std::atan2(a[0], a[1]); }},
    {"atanh", [](Reals a) { return std::atanh(a[0]); }},
    {"cbrt", [](Reals a) { return std::cbrt(a[0]); }},
    {"ceil", [](Reals a) { return std::ceil(a[0]); }},
    {"copysign", [](Reals a) { return std::copysign(a[0], a[1]); }},
    {"cos", [](Reals a) { return std::cos(a[0]); }},
    {"cosh", [](Reals a) { return std::cosh(a[0]); }},
    {"cospi", [](Reals a) { return cospi(a[0]); }},
    {"cyl_bessel_i0", [](Reals a) { return bessel_i(0, a[0]); }},
    {"cyl_bessel_i1", [](Reals a) { return bessel_i(1, a[0]); }},
    {"erf", [](Reals a) { return std::erf(a[0]); }},
    {"erfc", [](Reals a) { return std::erfc(a[0]); }},
    {"erfcinv", [](Reals a) { return erfcinv(a[0]); }},
    {"erfcx", [](Reals a) { return erfcx(a[0]); }},
    {"erfinv", [](Reals a) { return erfinv(a[0]); }},
    {"exp", [](Reals a) { return std::exp(a[0]); }},
    {"exp10", [](Reals a) { return std::pow(10.0, a[0]); }},
    {"exp2", [](Reals a) { return std::exp2(a[0]); }},
    {"expm1", [](Reals a) { return std::expm1(a[0]); }},
    {"fabs", [](Reals a) { return std::fabs(a[0]); }},
    {"fdim", [](Reals a) { return std::fdim(a[0], a[1]); }},
    {"fdivide", [](Reals a) { return a[0] / a[1]; }},
    {"finite", [](Reals a) -> double { return std::isfinite(a[0]); }},
    {"floor", [](Reals a) { return std::floor(a[0]); }},
    {"fma", [](Reals a) { return std::fma(a[0], a[1], a[2]); }},
    {"fmax", [](Reals a) { return std::fmax(a[0], a[1]); }},
    {"fmin", [](Reals a) { return std::fmin(a[0], a[1]); }},
    {"fmod", [](Reals a) { return std::fmod(a[0], a[1]); }},
    {"frsqrt_rn", [](Reals a) { return 1 / std::sqrt(a[0]); }},
    {"hypot", [](Reals a) { return std::hypot(a[0], a[1]); }},
    {"ilogb", [](Reals a) { return std::isnan(a[0]) ? -kInfinity : std::logb(a[0]); }},
    {"isfinited", [](Reals a) -> double { return std::isfinite(a[0]); }},
    {"isinf", [](Reals a) -> double { return std::isinf(a[0]); }},
    {"isinfd", [](Reals a) -> double { return std::isinf(a[0]); }},
    {"isnan", [](Reals a) -> double { return std::isnan(a[0]); }},
    {"isnand", [](Reals a) -> double { return std::isnan(a[0]); }},
    {"j0", [](Reals a) { return ::j0(a[0]); }},
    {"j1", [](Reals a) { return ::j1(a[0]); }},
    {"jn", [](Reals a) { return a[0] < 0 ? kNan : ::jn(static_cast<int>(a[0]), a[1]); }},
    {"ldexp", [](Reals a) { return std::ldexp(a[0], static_cast<int>(a[1])); }},
    {"lgamma", [](Reals a) { return lgamma(a[0]); }},
    {"llrint", [](Reals a) { return std::nearbyint(a[0]); }},
    {"llround", [](Reals a) { return std::round(a[0]); }},
    {"log", [](Reals a) { return std::log(a[0]); }},
    {"log10", [](Reals a) { return std::log10(a[0]); }},
    {"log1p", [](Reals a) { return std::log1p(a[0]); }},
    {"log2", [](Reals a) { return std::log2(a[0]); }},
    {"logb", [](Reals a) { return std::logb(a[0]); }},
    {"nearbyint", [](Reals a) { return std::nearbyint(a[0]); }},
    {"nextafter", [](Reals a) { return std::nextafter(a[0], a[1]); }},
    {"norm3d", norm},
    {"norm4d", norm},
    {"normcdf", [](Reals a) { return std::erfc(-a[0] / sqrt2) / 2; }},
    {"normcdfinv", [](Reals a) { return 0.0 - sqrt2 * erfcinv(2 * a[0]); }},
    {"pow", [](Reals a) { return std::pow(a[0], a[1]); }},
    {"powi", [](Reals a) { return std::pow(a[0], a[1]); }},
    {"rcbrt", [](Reals a) { return 1 / std::cbrt(a[0]); }},
    {"rcp64h", [](Reals a) { return std::bit_cast<double>(std::bit_cast<uint64_t>(1 / a[0]) & ~low_bits(32)); }},
    {"remainder", [](Reals a) { return std::remainder(a[0], a[1]); }},
    {"rhypot", [](Reals a) { return 1 / norm(a); }},
    {"rint", [](Reals a) { return std::nearbyint(a[0]); }},
    {"rnorm3d", [](Reals a) { return 1 / norm(a); }},
    {"rnorm4d", [](Reals a) { return 1 / norm(a); }},
    {"round", [](Reals a) { return std::round(a[0]); }},
    {"rsqrt", [](Reals a) { return 1 / std::sqrt(a[0]); }},
    {"saturate", [](Reals a) { return a[0] > 0 ? std::min(a[0], 1.0) : 0.0; }},
    {"scalbn", [](Reals a) { return std::ldexp(a[0], static_cast<int>(a[1])); }},
    {"signbit", [](Reals a) -> double { return std::signbit(a[0]); }},
    {"signbitd", [](Reals a) -> double { return std::signbit(a[0]); }},
    {"sin", [](Reals a) { return std::sin(a[0]); }},
    {"sinh", [](Reals a) { return std::sinh(a[0]); }},
    {"sinpi", [](Reals a) { return sinpi(a[0]); }},
    {"sqrt", [](Reals a) { return std::sqrt(a[0]); }},
    {"tan", [](Reals a) { return std::tan(a[0]); }},
    {"tanh", [](Reals a) { return std::tanh(a[0]); }},
    {"tgamma", [](Reals a) { return std::tgamma(a[0]); }},
    {"trunc", [](Reals a) { return std::trunc(a[0]); }},
    {"y0", [](Reals a) { return a[0] < 0 ? kNan : ::y0(a[0]); }},
    {"y1", [](Reals a) { return a[0] < 0 ? kNan : ::y1(a[0]); }},
    {"yn", [](Reals a) { return a[0] < 0 || a[1] < 0 ? kNan : ::yn(static_cast<int>(a[0]), a[1]); }},
};

uint64_t u32(int64_t word) { return static_cast<uint32_t>(word); }
uint64_t u64(int64_t word) { return static_cast<uint64_t>(word); }
float f32(int64_t word) { return std::bit_cast<float>(static_cast<uint32_t>(word)); }
uint64_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }
uint64_t unchanged(Words a) { return a[0]; }

uint64_t reverse_bits(uint64_t word, int width) {
  uint64_t reversed = 0;
  for (int bit = 0; bit < width; ++bit) reversed = reversed << 1 | ((word >> bit) & 1);
  return reversed;
}

uint64_t byte_perm(Words a) {
  const uint64_t bytes = u32(a[1]) << 32 | u32(a[0]);
  uint64_t result = 0;
  for (int i = 0; i < 4; ++i) result |= ((bytes >> (8 * ((a[2] >> (4 * i)) & 7))) & 0xFF) << (8 * i);
  return result;
}

uint64_t first_set(Words a) { return a[0] == 0 ? 0 : std::countr_zero(u64(a[0])) + 1; }
uint64_t magnitude(Words a) { return a[0] < 0 ? 0 - u64(a[0]) : u64(a[0]); }

/// Functions on integers and bit patterns, and the few on f32 that double would get wrong.
constexpr Named<uint64_t(Words)> kWordFunctions[] = {
    {"abs", magnitude},
    {"brev", [](Words a) { return reverse_bits(a[0], 32); }},
    {"brevll", [](Words a) { return reverse_bits(a[0], 64); }},
    {"byte_perm", byte_perm},
    {"clz", [](Words a) { return u64(std::countl_zero(u32(a[0])) - 32); }},
    {"clzll", [](Words a) { return u64(std::countl_zero(u64(a[0]))); }},
    {"double2hiint", [](Words a) { return u64(a[0]) >> 32; }},
    {"double2loint", unchanged},
    {"double_as_longlong", unchanged},
    {"ffs", first_set},
    {"ffsll", first_set},
    {"float_as_int", unchanged},
    {"float_as_uint", unchanged},
    {"fmaf", [](Words a) { return bits_of(std::fma(f32(a[0]), f32(a[1]), f32(a[2]))); }},
    {"hadd", [](Words a) { return u64((a[0] + a[1]) >> 1); }},
    {"hiloint2double", [](Words a) { return u32(a[0]) << 32 | u32(a[1]); }},
    {"int_as_float", unchanged},
    {"llabs", magnitude},
    {"longlong_as_double", unchanged},
    {"mul24", [](Words a) { return u64(sign_extend(a[0], 24) * sign_extend(a[1], 24)); }},
    {"mul64hi", [](Words a) { return static_cast<uint64_t>((__int128_t{a[0]} * a[1]) >> 64); }},
    {"mulhi", [](Words a) { return u64((a[0] * a[1]) >> 32); }},
    {"nextafterf", [](Words a) { return bits_of(std::nextafter(f32(a[0]), f32(a[1]))); }},
    {"popc", [](Words a) { return u64(std::popcount(u32(a[0]))); }},
    {"popcll", [](Words a) { return u64(std::popcount(u64(a[0]))); }},
    {"rhadd", [](Words a) { return u64((a[0] + a[1] + 1) >> 1); }},
    {"sad", [](Words a) { return u64(std::abs(a[0] - a[1]) + a[2]); }},
    {"uhadd", [](Words a) { return (u32(a[0]) + u32(a[1])) >> 1; }},
    {"uint_as_float", unchanged},
    {"umul24", [](Words a) { return (a[0] & low_bits(24)) * (a[1] & low_bits(24)); }},
    {"umul64hi", [](Words a) { return static_cast<uint64_t>((__uint128_t{u64(a[0])} * u64(a[1])) >> 64); }},
    {"umulhi", [](Words a) { return (u32(a[0]) * u32(a[1])) >> 32; }},
    {"urhadd", [](Words a) { return (u32(a[0]) + u32(a[1]) + 1) >> 1; }},
    {"usad", [](Words a) { return std::max(u32(a[0]), u32(a[1])) - std::min(u32(a[0]), u32(a[1])) + u32(a[2]); }},
};

template <class Function, size_t kCount>
Function* find(const Named<Function> (&table)[kCount], std::string_view name) {
  const auto* found = std::ranges::find(table, name, &Named<Function>::name);
  return found != std::end(table) ? found->function : nullptr;
}

double real_of(Scalar scalar, int64_t word) {
  if (scalar == Scalar::F32) return f32(word);
  return scalar == Scalar::F64 ? std::bit_cast<double>(word) : static_cast<double>(word);
}

uint64_t word_of(Scalar scalar, double real) {
  if (scalar == Scalar::F32) return bits_of(static_cast<float>(real));
  if (scalar == Scalar::F64) return std::bit_cast<uint64_t>(real);
  const int value_bits = ir::bit_width(scalar) - 1;
  const double limit = std::ldexp(1.0, value_bits);
  if (real >= limit) return low_bits(value_bits);
  return real > -limit ? u64(static_cast<int64_t>(real)) : ~low_bits(value_bits);
}

}  // namespace

LibdeviceFunction find_libdevice(const LibdeviceSignature& signature) {
  if (signature.operands.size() > LibdeviceOperands().size()) return {};
  std::string_view name = signature.name;
  if (auto* function = find(kWordFunctions, name)) return function;
  if (name.starts_with("fast_")) name.remove_prefix(5);
  auto* function = find(kRealFunctions, name);
  if (function == nullptr && name.ends_with('f')) function = find(kRealFunctions, name.substr(0, name.size() - 1));
  if (function == nullptr) return find_rounding_libdevice(signature);
  return [function, operands = signature.operands, result = signature.result](Words words) {
    std::array<double, 4> reals{};
    for (size_t i = 0; i < operands.size(); ++i) reals[i] = real_of(operands[i], words[i]);
    return word_of(result, function(reals));
  };
}

}  // namespace tilec::cpu
