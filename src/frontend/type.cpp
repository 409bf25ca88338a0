#include "frontend/type.h"

#include <fmt/core.h>

namespace tilec::frontend {
namespace {

struct DTypeRow {
  std::string_view name;
  std::string_view attribute;
  std::string_view signature;
  ir::Scalar scalar;
};

constexpr DTypeRow kRows[kDTypeCount] = {
    {"void", "void", "void", ir::Scalar::I8},
    {"int1", "int1", "i1", ir::Scalar::I1},
    {"uint8", "uint8", "u8", ir::Scalar::I8},
    {"uint16", "uint16", "u16", ir::Scalar::I16},
    {"uint32", "uint32", "u32", ir::Scalar::I32},
    {"uint64", "uint64", "u64", ir::Scalar::I64},
    {"int8", "int8", "i8", ir::Scalar::I8},
    {"int16", "int16", "i16", ir::Scalar::I16},
    {"int32", "int32", "i32", ir::Scalar::I32},
    {"int64", "int64", "i64", ir::Scalar::I64},
    {"fp8e4b15", "float8e4b15", "fp8e4b15", ir::Scalar::I8},
    {"fp8e4b8", "float8e4b8", "fp8e4b8", ir::Scalar::I8},
    {"fp8e5b16", "float8e5b16", "fp8e5b16", ir::Scalar::I8},
    {"fp8e4nv", "float8e4nv", "fp8e4nv", ir::Scalar::F8E4M3},
    {"fp8e5", "float8e5", "fp8e5", ir::Scalar::F8E5M2},
    {"fp16", "float16", "fp16", ir::Scalar::F16},
    {"bf16", "bfloat16", "bf16", ir::Scalar::BF16},
    {"fp32", "float32", "fp32", ir::Scalar::F32},
    {"fp64", "float64", "fp64", ir::Scalar::F64},
};

const DTypeRow& row(DType dtype) { return kRows[static_cast<int>(dtype)]; }

}  // namespace

int bit_width(DType dtype) { return dtype == DType::Void ? 0 : ir::bit_width(row(dtype).scalar); }
ir::Scalar scalar_of(DType dtype) { return row(dtype).scalar; }
std::string_view name_of(DType dtype) { return row(dtype).name; }
std::string_view signature_of(DType dtype) { return row(dtype).signature; }
std::string_view attribute_name_of(DType dtype) { return row(dtype).attribute; }

std::optional<DType> integer_dtype(int bits, bool is_signed) {
  switch (bits) {
    case 1: return DType::Int1;
    case 8: return is_signed ? DType::Int8 : DType::UInt8;
    case 16: return is_signed ? DType::Int16 : DType::UInt16;
    case 32: return is_signed ? DType::Int32 : DType::UInt32;
    case 64: return is_signed ? DType::Int64 : DType::UInt64;
    default: return std::nullopt;
  }
}

std::optional<DType> dtype_named(std::string_view name) {
  if (name == "u1") return DType::Int1;
  for (int index = 0; index < kDTypeCount; ++index) {
    const DTypeRow& candidate = kRows[index];
    if (name == candidate.name || name == candidate.attribute || name == candidate.signature) {
      return static_cast<DType>(index);
    }
  }
  return std::nullopt;
}

ir::Type Type::lowered() const { return {indirections > 1 ? ir::Scalar::I64 : scalar_of(dtype), is_pointer(), shape}; }

std::string Type::to_string() const {
  std::string text(name_of(dtype));
  for (int level = 1; level <= indirections; ++level) {
    text = fmt::format("{}pointer<{}>", is_const && level == indirections ? "const_" : "", text);
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) text += fmt::format("{}{}", axis == 0 ? "[" : ", ", shape[axis]);
  return is_tile() ? text + "]" : text;
}

std::optional<Type> type_from_signature(std::string_view text) {
  Type type;
  while (text.starts_with('*') && type.indirections < 2) {
    ++type.indirections;
    text.remove_prefix(1);
    if (text.starts_with('k')) {
      type.is_const = true;
      text.remove_prefix(1);
    }
  }
  const std::optional<DType> dtype = dtype_named(text);
  if (!dtype) return std::nullopt;
  type.dtype = *dtype;
  return type;
}

}  // namespace tilec::frontend
