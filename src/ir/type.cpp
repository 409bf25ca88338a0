#include "ir/type.h"

#include <array>
#include <bit>
#include <cmath>

#include "support/error.h"

namespace tilec::ir {
namespace {

constexpr std::array<std::string_view, 11> kNames = {"i1",     "i8",  "i16",  "i32", "i64", "f8e4m3",
                                                     "f8e5m2", "f16", "bf16", "f32", "f64"};

FloatFormat narrow_format(Scalar scalar) {
  if (scalar == Scalar::F16) return kF16;
  if (scalar == Scalar::BF16) return kBF16;
  TILEC_ASSERT(is_fp8(scalar));
  return scalar == Scalar::F8E4M3 ? kF8E4M3 : kF8E5M2;
}

}  // namespace

std::string_view name_of(Scalar scalar) { return kNames[static_cast<size_t>(scalar)]; }

std::optional<Scalar> scalar_named(std::string_view name) {
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (kNames[i] == name) return static_cast<Scalar>(i);
  }
  return std::nullopt;
}

uint64_t float_bits(Scalar scalar, double value, Rounding rounding) {
  if (scalar == Scalar::F64) return std::bit_cast<uint64_t>(value);
  if (scalar != Scalar::F32) return encode_float(value, narrow_format(scalar), rounding, is_fp8(scalar));
  auto narrow = static_cast<float>(value);
  if (rounding == Rounding::TowardZero && std::fabs(narrow) > std::fabs(value)) narrow = std::nextafter(narrow, 0.0F);
  return std::bit_cast<uint32_t>(narrow);
}

double float_value(Scalar scalar, uint64_t bits) {
  if (scalar == Scalar::F64) return std::bit_cast<double>(bits);
  if (scalar == Scalar::F32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return decode_float(static_cast<uint32_t>(bits), narrow_format(scalar));
}

int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (const int extent : shape) count *= extent;
  return count;
}

std::string Type::to_string() const {
  std::string text = pointer ? "*" : "";
  text += name_of(scalar);
  for (size_t i = 0; i < shape.size(); ++i) text += (i == 0 ? "[" : ",") + std::to_string(shape[i]);
  if (is_tile()) text += ']';
  return text;
}

}  // namespace tilec::ir
