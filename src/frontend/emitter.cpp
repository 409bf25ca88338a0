#include "frontend/emitter.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "frontend/error.h"
#include "support/bits.h"

namespace tilec::frontend {

using ir::OpKind;

Integer lowest_value(DType integer) { return is_signed(integer) ? -(Integer{1} << (bit_width(integer) - 1)) : 0; }
Integer highest_value(DType integer) { return (Integer{1} << (bit_width(integer) - (is_signed(integer) ? 1 : 0))) - 1; }

Type natural_type(const Value& value) {
  if (value.is_tensor()) return value.tensor().type;
  if (value.is(Kind::Bool)) return Type::of(DType::Int1);
  if (value.is(Kind::Real)) {
    const double size = std::abs(value.real());
    const bool fits = !std::isfinite(size) || size == 0 || (size >= FLT_MIN && size <= FLT_MAX);
    return Type::of(fits ? DType::Fp32 : DType::Fp64);
  }
  if (!value.is(Kind::Integer)) throw error("expected a number or a tensor, got {}", value.describe());
  for (const DType dtype : {DType::Int32, DType::UInt32, DType::Int64, DType::UInt64}) {
    if (value.integer() >= lowest_value(dtype) && value.integer() <= highest_value(dtype)) return Type::of(dtype);
  }
  throw error("the integer {} is out of range for every 64-bit type", value.integer());
}

std::string to_string(const ir::Shape& shape) {
  std::string text;
  for (const int extent : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", extent);
  return "[" + text + "]";
}

void check_shape(const ir::Shape& shape) {
  int64_t size = 1;
  for (const int extent : shape) {
    if (extent <= 0) throw error("every extent of a tile must be positive, got {}", to_string(shape));
    size *= extent;
    if (size > ir::kMaxTileElements) {
      throw error("a tile holds at most {} elements, and the shape {} has more", ir::kMaxTileElements, to_string(shape))
          .with_help("use a smaller block, and loop or launch more programs");
    }
  }
}

ir::Shape broadcast_shape(const ir::Shape& left, const ir::Shape& right) {
  if (right.empty() || left == right) return left;
  const ir::Shape& shorter = left.size() < right.size() ? left : right;
  ir::Shape shape = left.size() < right.size() ? right : left;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int& extent = shape[axis + shape.size() - shorter.size()];
    if (extent != shorter[axis] && extent != 1 && shorter[axis] != 1) {
      throw error("the shapes {} and {} do not broadcast", to_string(left), to_string(right))
          .with_help("aligned at the last axis, extents must be equal or 1; x[:, None] adds an axis");
    }
    extent = std::max(extent, shorter[axis]);
  }
  check_shape(shape);
  return shape;
}

void Emitter::check_supported(const Type& type) const {
  if (type.dtype == DType::Fp8E4M3 && !options_.has_fp8) {
    throw error("the type fp8e4nv is not supported in this architecture (sm_{}); it needs sm_89", options_.capability)
        .with_help("use tl.float8e5 or tl.float16");
  }
  if (type.dtype == DType::Fp8E4B8 || type.dtype == DType::Fp8E5B16) {
    throw error("the type {} is not supported in this architecture; it is AMD's", name_of(type.dtype))
        .with_help("use tl.float8e4nv or tl.float8e5");
  }
  if (type.dtype == DType::Void) throw error("no value has the type void");
}

Tensor Emitter::make(OpKind kind, ir::Values operands, Type type, ir::Attributes attributes) {
  check_supported(type);
  return {builder_.value(kind, std::move(operands), type.lowered(), std::move(attributes)), std::move(type)};
}

Tensor Emitter::constant(const Value& number, const Type& type) {
  if (type.is_pointer()) return broadcast(cast(constant(number, Type::of(DType::Int64)), type), type.shape);
  if (type.is(DType::Fp8E4B15)) return cast(constant(number, type.with_dtype(DType::Fp32)), type);
  uint64_t bits = 0;
  if (type.is_float()) {
    // A narrow float is rounded from fp32, as a run-time value would be.
    const double value = type.is(DType::Fp64) ? number.real() : static_cast<float>(number.real());
    bits = ir::float_bits(scalar_of(type.dtype), value);
  } else if (type.is_bool()) {
    bits = number.real() != 0 ? 1 : 0;
  } else if (number.is_integer()) {
    bits = static_cast<uint64_t>(number.integer());
  } else if (!std::isnan(number.real())) {
    // Saturating, as the GPU converts: `other=-float("inf")` is common on integer loads.
    const auto whole = static_cast<Integer>(std::clamp(number.real(), -0x1p100, 0x1p100));
    bits = static_cast<uint64_t>(std::clamp(whole, lowest_value(type.dtype), highest_value(type.dtype)));
  }
  return make(OpKind::Constant, {}, type, {.bits = bits & low_bits(type.bits())});
}

Tensor Emitter::to_tensor(const Value& value) {
  return value.is_tensor() ? value.tensor() : constant(value, natural_type(value));
}

Tensor Emitter::convert(const Value& value, const Type& type) {
  if (value.is_tensor()) return broadcast(cast(value.tensor(), type), type.shape);
  const bool via_fp32 = natural_type(value).is(DType::Fp32);
  return constant(via_fp32 ? Value::real(static_cast<float>(value.real())) : value, type);
}

Tensor Emitter::cast(const Tensor& tensor, const Type& to, std::optional<Rounding> rounding) {
  const Type& from = tensor.type;
  if (from.dtype == to.dtype && from.indirections == to.indirections) return {tensor.id, to.with_shape(from.shape)};
  check_supported(to);
  if (rounding && !(from.is_float() && to.is_float() && to.bits() < from.bits())) {
    throw error("fp_downcast_rounding is only for casts to a narrower float, not from {} to {}",
                from.element().to_string(), to.element().to_string());
  }
  if (from.is_pointer() || to.is_pointer()) return cast_pointer(tensor, to);
  if (to.is_bool()) {
    const Tensor wide = from.is_fp8() ? cast(tensor, DType::Fp16) : tensor;
    return compare(Operator::Ne, wide, constant(0, wide.type));
  }
  if (from.is_integer()) return cast_integer(tensor, to.dtype);
  return cast_float(tensor, to.dtype, rounding.value_or(Rounding::NearestEven));
}

Tensor Emitter::cast_integer(const Tensor& tensor, DType to) {
  const Type& from = tensor.type;
  if (is_float(to)) {
    const DType wide = to == DType::Fp64 ? to : DType::Fp32;
    return cast(make(from.is_signed() ? OpKind::SToFloat : OpKind::UToFloat, {tensor.id}, from.with_dtype(wide)), to);
  }
  if (bit_width(to) == from.bits()) return {tensor.id, from.with_dtype(to)};
  const OpKind extend = from.is_signed() ? OpKind::ExtS : OpKind::ExtU;
  return make(bit_width(to) < from.bits() ? OpKind::Trunc : extend, {tensor.id}, from.with_dtype(to));
}

Tensor Emitter::cast_float(const Tensor& tensor, DType to, Rounding rounding) {
  const Type& from = tensor.type;
  if (from.dtype == to) return tensor;
  if (from.is(DType::Fp8E4B15)) return cast(decode_fp8e4b15(tensor), to);
  if (to == DType::Fp8E4B15) return encode_fp8e4b15(cast_float(tensor, DType::Fp16, Rounding::TowardZero));
  if (is_float(to)) return make(OpKind::FConvert, {tensor.id}, from.with_dtype(to), {.rounding = rounding});
  const Tensor wide = from.bits() < 32 ? cast(tensor, DType::Fp32) : tensor;
  return make(is_signed(to) ? OpKind::FloatToS : OpKind::FloatToU, {wide.id}, from.with_dtype(to));
}

Tensor Emitter::cast_pointer(const Tensor& tensor, const Type& to) {
  const Type& from = tensor.type;
  if (to.is_bool()) return cast(cast(tensor, DType::Int64), to);
  if (from.is_float() || to.is_float() || to.bits() != 64) {
    throw error("{} cannot be cast to {}", from.element().to_string(), to.element().to_string())
        .with_help("a pointer casts to another pointer, to a 64-bit integer or to int1");
  }
  const Tensor source = from.is_pointer() ? tensor : cast(tensor, DType::Int64);
  return bitcast(source, to);
}

// fp8e4b15 has the exponent bias of fp16, so its bits are those of an fp16 whose top exponent bit is clear.
Tensor Emitter::decode_fp8e4b15(const Tensor& tensor) {
  const Tensor bits = cast(bitcast(tensor, DType::UInt8), DType::UInt16);
  const auto moved = [&](int mask, int shift) {
    return binary(Operator::Shl, binary(Operator::And, bits, Value::integer(mask)), Value::integer(shift));
  };
  return bitcast(binary(Operator::Or, moved(0x80, 8), moved(0x7F, 7)), DType::Fp16);
}

Tensor Emitter::encode_fp8e4b15(const Tensor& half) {
  constexpr double kLargest = 1.75;
  const Tensor size =
      bitcast(extremum(false, absolute(half), constant(Value::real(kLargest), half.type)), DType::UInt16);
  const Tensor rounded = binary(Operator::Shr, binary(Operator::Add, size, Value::integer(0x40)), Value::integer(7));
  const Tensor top = binary(Operator::Shr, bitcast(half, DType::UInt16), Value::integer(8));
  const Tensor bits = binary(Operator::Or, rounded, binary(Operator::And, top, Value::integer(0x80)));
  return bitcast(cast(bits, DType::UInt8), DType::Fp8E4B15);
}

Tensor Emitter::bitcast(const Tensor& tensor, const Type& to) {
  const Type& from = tensor.type;
  if (from.bits() != to.bits()) {
    if (from.is_pointer() || to.is_pointer()) return cast(tensor, to);
    throw error("a bitcast needs types of one width, but {} has {} bits and {} has {}", from.element().to_string(),
                from.bits(), to.element().to_string(), to.bits());
  }
  Type type = to.with_shape(from.shape);
  check_supported(type);
  if (type.lowered() == from.lowered()) return {tensor.id, std::move(type)};
  return make(OpKind::Bitcast, {tensor.id}, std::move(type));
}

Tensor Emitter::broadcast(const Tensor& tensor, const ir::Shape& shape) {
  const ir::Shape& from = tensor.type.shape;
  if (from == shape) return tensor;
  if (broadcast_shape(from, shape) != shape) {
    throw error("a tile of shape {} cannot be broadcast to {}", to_string(from), to_string(shape));
  }
  ir::Shape padded = from;
  if (!from.empty()) padded.insert(padded.begin(), shape.size() - from.size(), 1);
  return {builder_.broadcast(builder_.reshape(tensor.id, padded), shape), tensor.type.with_shape(shape)};
}

Tensor Emitter::reshape(const Tensor& tensor, const ir::Shape& shape) {
  if (ir::element_count(shape) != tensor.type.size()) {
    throw error("cannot reshape {} ({} elements) to {} ({} elements)", to_string(tensor.type.shape), tensor.type.size(),
                to_string(shape), ir::element_count(shape));
  }
  if (!tensor.type.is_tile()) return broadcast(tensor, shape);
  return {builder_.reshape(tensor.id, shape), tensor.type.with_shape(shape)};
}

Tensor Emitter::condition(const Value& value) {
  const Tensor tensor = to_tensor(value);
  if (tensor.type.size() != 1) {
    throw error("a condition must have one element, but this one is {}", value.describe())
        .with_help("use tl.where to choose element by element, or reduce the tile first");
  }
  return cast(reshape(tensor, {}), DType::Int1);
}

Tensor Emitter::mask(const Value& value, const ir::Shape& shape) {
  if (!natural_type(value).is_bool()) {
    throw error("a mask must hold booleans (int1), got {}", value.describe())
        .with_help("compare it, as in `mask != 0`");
  }
  return convert(value, Type::of(DType::Int1, shape));
}

}  // namespace tilec::frontend
