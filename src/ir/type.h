#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/narrow_float.h"

namespace tilec::ir {

/// Integers have no sign: operations say how they read their operands. In memory an I1 takes a byte.
enum class Scalar : uint8_t { I1, I8, I16, I32, I64, F8E4M3, F8E5M2, F16, BF16, F32, F64 };

constexpr bool is_integer(Scalar scalar) { return scalar <= Scalar::I64; }
constexpr bool is_float(Scalar scalar) { return scalar > Scalar::I64; }
constexpr bool is_fp8(Scalar scalar) { return scalar == Scalar::F8E4M3 || scalar == Scalar::F8E5M2; }

constexpr int bit_width(Scalar scalar) {
  constexpr int kWidths[] = {1, 8, 16, 32, 64, 8, 8, 16, 16, 32, 64};
  return kWidths[static_cast<int>(scalar)];
}
constexpr int byte_width(Scalar scalar) { return (bit_width(scalar) + 7) / 8; }

std::string_view name_of(Scalar scalar);
std::optional<Scalar> scalar_named(std::string_view name);

/// The bit pattern of `value` in a float type. fp8 saturates, as the GPU's conversions do.
uint64_t float_bits(Scalar scalar, double value, Rounding rounding = Rounding::NearestEven);
double float_value(Scalar scalar, uint64_t bits);

/// Extents, outermost first. Elements are numbered in row-major order. A scalar has no extents.
using Shape = std::vector<int>;

inline constexpr int64_t kMaxTileElements = int64_t{1} << 20;

int64_t element_count(const Shape& shape);

/// A scalar or a tile, of numbers or of 64-bit global addresses.
struct Type {
  Scalar scalar = Scalar::I32;  ///< For pointers, what they point to.
  bool pointer = false;
  Shape shape;

  static Type of(Scalar scalar, Shape shape = {}) { return {scalar, false, std::move(shape)}; }
  static Type pointer_to(Scalar scalar, Shape shape = {}) { return {scalar, true, std::move(shape)}; }

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return element_count(shape); }
  bool is_tile() const { return !shape.empty(); }
  bool is_integer() const { return !pointer && ir::is_integer(scalar); }
  bool is_float() const { return !pointer && ir::is_float(scalar); }
  bool is_bool() const { return !pointer && scalar == Scalar::I1; }
  /// The width of one element; a pointer's own, not its pointee's.
  int bits() const { return pointer ? 64 : bit_width(scalar); }
  int bytes() const { return (bits() + 7) / 8; }

  Type with_shape(Shape other) const { return {scalar, pointer, std::move(other)}; }
  /// Numbers of type `other` in this shape.
  Type with_scalar(Scalar other) const { return {other, false, shape}; }
  Type element() const { return with_shape({}); }
  Type pointee() const { return with_scalar(scalar); }

  /// Such as `i32`, `*f16` or `f32[64,64]`.
  std::string to_string() const;

  bool operator==(const Type&) const = default;
};

}  // namespace tilec::ir
