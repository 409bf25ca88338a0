#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ir/type.h"

namespace tilec::frontend {

/// The language's number types. Unlike the IR's, integers have a sign.
enum class DType : uint8_t {
  Void,
  Int1,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Int8,
  Int16,
  Int32,
  Int64,
  Fp8E4B15,  ///< Held in the IR as i8, and converted with integer arithmetic.
  Fp8E4B8,   ///< AMD's; it can be named but not used.
  Fp8E5B16,  ///< Likewise.
  Fp8E4M3,
  Fp8E5M2,
  Fp16,
  Bf16,
  Fp32,
  Fp64,
};

inline constexpr int kDTypeCount = static_cast<int>(DType::Fp64) + 1;

constexpr bool is_unsigned(DType dtype) { return dtype >= DType::Int1 && dtype <= DType::UInt64; }
constexpr bool is_signed(DType dtype) { return dtype >= DType::Int8 && dtype <= DType::Int64; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }
constexpr bool is_float(DType dtype) { return dtype >= DType::Fp8E4B15; }
constexpr bool is_fp8(DType dtype) { return is_float(dtype) && dtype < DType::Fp16; }

int bit_width(DType dtype);
ir::Scalar scalar_of(DType dtype);

/// The integer type of 1, 8, 16, 32 or 64 bits, if there is one.
std::optional<DType> integer_dtype(int bits, bool is_signed);

/// What `str(dtype)` gives, such as "int32" or "fp16".
std::string_view name_of(DType dtype);
/// As a signature spells it, such as "i32".
std::string_view signature_of(DType dtype);
/// Its name in `triton.language`, such as "int32" or "float16".
std::string_view attribute_name_of(DType dtype);
/// Takes either of those names, or a signature's spelling such as "i32" or "u8".
std::optional<DType> dtype_named(std::string_view name);

/// The type of a run-time value: a number or a pointer, alone or in a tile.
struct Type {
  DType dtype = DType::Void;  ///< For pointers, the number type at the end of the chain.
  uint8_t indirections = 0;   ///< 1 for a pointer, 2 for a pointer to a pointer.
  bool is_const = false;      ///< The pointer may not be stored through.
  ir::Shape shape;

  static Type of(DType dtype, ir::Shape shape = {}) { return {dtype, 0, false, std::move(shape)}; }
  static Type pointer_to(DType dtype, bool is_const = false) { return {dtype, 1, is_const, {}}; }

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return ir::element_count(shape); }
  bool is_tile() const { return !shape.empty(); }
  bool is_pointer() const { return indirections > 0; }
  /// Whether the elements are numbers of this type.
  bool is(DType other) const { return !is_pointer() && dtype == other; }
  bool is_bool() const { return is(DType::Int1); }
  bool is_integer() const { return !is_pointer() && frontend::is_integer(dtype); }
  bool is_signed() const { return !is_pointer() && frontend::is_signed(dtype); }
  bool is_float() const { return !is_pointer() && frontend::is_float(dtype); }
  bool is_fp8() const { return !is_pointer() && frontend::is_fp8(dtype); }
  /// The width of one element; a pointer's own, not its pointee's.
  int bits() const { return is_pointer() ? 64 : bit_width(dtype); }

  Type with_shape(ir::Shape other) const { return {dtype, indirections, is_const, std::move(other)}; }
  /// Numbers of type `other` in this shape.
  Type with_dtype(DType other) const { return of(other, shape); }
  Type element() const { return with_shape({}); }
  /// What a load through these pointers gives.
  Type pointee() const { return {dtype, static_cast<uint8_t>(indirections - 1), false, shape}; }

  ir::Type lowered() const;

  /// Such as `int32`, `pointer<fp16>` or `fp32[64, 64]`.
  std::string to_string() const;

  bool operator==(const Type&) const = default;
};

/// Reads one entry of a signature, such as "i32", "*fp16" or "*kfp32" (a pointer to const).
std::optional<Type> type_from_signature(std::string_view text);

}  // namespace tilec::frontend
