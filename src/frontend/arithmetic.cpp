#include <algorithm>

#include "frontend/emitter.h"
#include "frontend/error.h"

namespace tilec::frontend {
namespace {

using ir::OpKind;
using Promotion = Emitter::Promotion;

/// Booleans rank below integers, and integers below floats.
int kind_rank(DType dtype) { return dtype == DType::Int1 ? 0 : (is_integer(dtype) ? 1 : 2); }

bool is_pointer(const Value& value) { return value.is_tensor() && value.tensor().type.is_pointer(); }

CompileError invalid_operands(std::string_view what, const Type& left, const Type& right) {
  return error("invalid operands of type {} and {} for {}", left.to_string(), right.to_string(), what);
}

std::string quoted(Operator op) { return fmt::format("'{}'", spelling(op)); }

/// The type in which two tensors are combined, or Void if there is none.
DType promote_strongly(DType left, DType right) {
  for (const DType wide : {DType::Fp64, DType::Fp32, DType::Fp16}) {
    if (left == wide || right == wide) return wide;
  }
  if (left == right) return left;
  if (left == DType::Bf16 || right == DType::Bf16) return DType::Fp32;
  if (is_fp8(left) || is_fp8(right)) return is_fp8(left) && is_fp8(right) ? DType::Fp16 : DType::Void;
  return promote_integers(left, right);
}

void check_fits(const Value& operand, DType dtype) {
  if (!operand.is_integer() || !is_integer(dtype)) return;
  if (operand.integer() >= lowest_value(dtype) && operand.integer() <= highest_value(dtype)) return;
  throw error("the constant {} is out of range for {}, the type of this operation", operand.integer(), name_of(dtype))
      .with_help("cast the tensor to a type that holds it, with .to(...)");
}

}  // namespace

DType promote_integers(DType left, DType right) {
  if (bit_width(left) != bit_width(right)) return bit_width(left) > bit_width(right) ? left : right;
  return is_unsigned(left) ? left : right;
}

std::pair<Tensor, Tensor> Emitter::promote(std::string_view what, const Value& left, const Value& right,
                                           Promotion promotion) {
  const Type left_type = natural_type(left);
  const Type right_type = natural_type(right);
  if (left_type.is_pointer() || right_type.is_pointer()) throw invalid_operands(what, left_type, right_type);

  const bool is_weak = promotion != Promotion::Strong;
  const auto yields = [&](const Value& number, DType own, const Value& other) {
    return is_weak && number.is_number() && other.is_tensor() && kind_rank(own) <= kind_rank(other.tensor().type.dtype);
  };
  DType dtype = promote_strongly(left_type.dtype, right_type.dtype);
  if (yields(left, left_type.dtype, right)) {
    dtype = right_type.dtype;
  } else if (yields(right, right_type.dtype, left)) {
    dtype = left_type.dtype;
  } else if (dtype == DType::Void) {
    throw invalid_operands(what, left_type, right_type).with_help("cast the fp8 operand to a wider float first");
  } else if (promotion == Promotion::Division && is_integer(dtype) && left_type.is_signed() != right_type.is_signed()) {
    // Worded as Triton's own tests expect.
    throw error("Cannot use {} on {} and {} because they have different signedness", what, name_of(left_type.dtype),
                name_of(right_type.dtype))
        .with_help("cast one operand to the other's type");
  }
  if (promotion == Promotion::Division && (dtype == DType::Fp16 || dtype == DType::Bf16)) dtype = DType::Fp32;

  const Type type = Type::of(dtype, broadcast_shape(left_type.shape, right_type.shape));
  const auto adopt = [&](const Value& operand) {
    if (!is_weak || operand.is_tensor()) return convert(operand, type);
    check_fits(operand, dtype);
    return constant(operand, type);
  };
  return {adopt(left), adopt(right)};
}

Tensor Emitter::binary(Operator op, const Value& left, const Value& right, bool may_wrap) {
  if (op >= Operator::Eq) return compare(op, left, right);
  if (op == Operator::Pow) {
    throw error("'**' needs compile-time operands, got {} and {}", left.describe(), right.describe())
        .with_help("multiply, or call tl.extra.libdevice.pow");
  }
  if (op == Operator::MatMul) throw error("'@' is not supported").with_help("call tl.dot");
  if (op <= Operator::Sub && (is_pointer(left) || is_pointer(right))) return offset_pointer(op, left, right);

  const bool divides = op >= Operator::Div && op <= Operator::Mod;
  const auto [a, b] = promote(quoted(op), left, right, divides ? Promotion::Division : Promotion::Weak);
  if (op == Operator::Div && a.type.is_integer())
    return float_op(OpKind::FDiv, {cast(a, DType::Fp32), cast(b, DType::Fp32)});
  if (op == Operator::Shr && a.type.is_integer()) {
    // The sign is that of the first tensor operand before promotion.
    const bool keeps_sign = natural_type(left.is_tensor() ? left : right).is_signed();
    return make(keeps_sign ? OpKind::ShrS : OpKind::ShrU, {a.id, b.id}, a.type);
  }
  if (a.type.is_integer()) {
    if (op <= Operator::Mul && !may_wrap) assert_no_overflow(op, a, b);
    return integer_op(op, a, b);
  }
  switch (op) {
    case Operator::Add: return float_op(OpKind::FAdd, {a, b});
    case Operator::Sub: return float_op(OpKind::FSub, {a, b});
    case Operator::Mul: return float_op(OpKind::FMul, {a, b});
    case Operator::Div: return float_op(OpKind::FDiv, {a, b});
    case Operator::Mod: return float_op(OpKind::FRem, {a, b});
    default:
      throw invalid_operands(quoted(op), natural_type(left), natural_type(right))
          .with_help(op == Operator::FloorDiv ? "for floats, write tl.floor(a / b)"
                                              : "it takes integers; .to(..., bitcast=True) gives a float's bits");
  }
}

Tensor Emitter::integer_op(Operator op, const Tensor& left, const Tensor& right) {
  const bool is_signed = left.type.is_signed();
  const auto emit = [&](OpKind kind) { return make(kind, {left.id, right.id}, left.type); };
  const auto wrapping = [&](OpKind kind) {
    return make(kind, {left.id, right.id}, left.type, {.is_unsigned = left.type.is(DType::UInt32)});
  };
  switch (op) {
    case Operator::Add: return wrapping(OpKind::Add);
    case Operator::Sub: return wrapping(OpKind::Sub);
    case Operator::Mul: return wrapping(OpKind::Mul);
    case Operator::FloorDiv: return emit(is_signed ? OpKind::DivS : OpKind::DivU);
    case Operator::Mod: return emit(is_signed ? OpKind::RemS : OpKind::RemU);
    case Operator::Shl: return wrapping(OpKind::Shl);
    case Operator::And: return emit(OpKind::And);
    case Operator::Or: return emit(OpKind::Or);
    case Operator::Xor: return emit(OpKind::Xor);
    default: TILEC_UNREACHABLE();
  }
}

void Emitter::assert_no_overflow(Operator op, const Tensor& left, const Tensor& right) {
  if (!options_.debug || !options_.sanitize_overflow || left.type.bits() == 64) return;
  const Tensor wide_left = cast(left, DType::Int64);
  const Tensor exact = integer_op(op, wide_left, cast(right, DType::Int64));
  const Tensor above = compare(Operator::Ge, exact, Value::integer(lowest_value(left.type.dtype)));
  const Tensor below = compare(Operator::Le, exact, Value::integer(highest_value(left.type.dtype)));
  builder_.op(
      OpKind::Assert, {integer_op(Operator::And, above, below).id}, {},
      {.text = fmt::format("{} overflow detected for operation {}", name_of(left.type.dtype), function_name(op))});
}

Tensor Emitter::float_op(OpKind kind, const std::vector<Tensor>& operands) {
  const Type& type = operands[0].type;
  DType computed = type.is_fp8() ? DType::Fp16 : type.dtype;
  if (type.bits() < 32 && ir::has_trait(kind, ir::Costly)) computed = DType::Fp32;
  ir::Values ids;
  for (const Tensor& operand : operands) ids.push_back(cast(operand, computed).id);
  return cast(make(kind, std::move(ids), type.with_dtype(computed)), type);
}

Tensor Emitter::offset_pointer(Operator op, const Value& left, const Value& right) {
  const Tensor& pointer = (is_pointer(left) ? left : right).tensor();
  const Value& offset = is_pointer(left) ? right : left;
  const Type type = natural_type(offset);
  if (!type.is_integer() || (op == Operator::Sub && !is_pointer(left))) {
    throw invalid_operands(quoted(op), natural_type(left), natural_type(right))
        .with_help("a pointer moves by an integer number of elements");
  }
  const DType index = type.bits() < 32 || type.is(DType::Int32) ? DType::Int32 : DType::Int64;
  const ir::Shape shape = broadcast_shape(pointer.type.shape, type.shape);
  Tensor step = convert(offset, Type::of(index, offset.is_tensor() ? type.shape : shape));
  if (op == Operator::Sub) step = integer_op(Operator::Sub, constant(0, step.type), step);
  return make(OpKind::AddPtr, {broadcast(pointer, shape).id, broadcast(step, shape).id},
              pointer.type.with_shape(shape));
}

Tensor Emitter::compare(Operator op, const Value& left, const Value& right) {
  const auto address = [&](const Value& value) {
    return is_pointer(value) ? Value(cast(value.tensor(), DType::UInt64)) : value;
  };
  const Value first = address(left);
  auto [a, b] = promote(quoted(op), first, address(right), Promotion::Strong);
  if (a.type.is_fp8()) {
    a = cast(a, DType::Fp16);
    b = cast(b, DType::Fp16);
  }
  int predicate = static_cast<int>(op) - static_cast<int>(Operator::Eq);
  if (op >= Operator::Lt && is_unsigned(a.type.dtype)) {
    predicate += static_cast<int>(ir::Predicate::LtU) - static_cast<int>(ir::Predicate::Lt);
  }
  return {builder_.compare(static_cast<ir::Predicate>(predicate), a.id, b.id), a.type.with_dtype(DType::Int1)};
}

Tensor Emitter::unary(Operator op, const Tensor& operand) {
  const Type& type = operand.type;
  if (op == Operator::Not) return unary(Operator::Invert, cast(operand, DType::Int1));
  if (op == Operator::Plus) return operand;
  if (type.is_integer()) {
    if (op == Operator::Invert) return integer_op(Operator::Xor, operand, constant(-1, type));
    return binary(Operator::Sub, constant(0, type), operand);
  }
  if (op == Operator::Invert || type.is_pointer())
    throw error("unary '{}' cannot be applied to {}", spelling(op), type.to_string());
  if (type.is_fp8()) return bitcast(binary(Operator::Xor, bitcast(operand, DType::UInt8), Value::integer(0x80)), type);
  return make(OpKind::FNeg, {operand.id}, type);
}

Tensor Emitter::absolute(const Tensor& operand) {
  const Type& type = operand.type;
  if (type.is_pointer()) throw error("a pointer has no absolute value");
  if (type.is_fp8()) return bitcast(binary(Operator::And, bitcast(operand, DType::UInt8), Value::integer(0x7F)), type);
  if (is_unsigned(type.dtype)) return operand;
  return make(type.is_float() ? OpKind::FAbs : OpKind::AbsS, {operand.id}, type);
}

Tensor Emitter::select(const Value& condition, const Value& if_true, const Value& if_false) {
  const Tensor chooser = cast(to_tensor(condition), DType::Int1);
  const bool of_pointers = is_pointer(if_true) && is_pointer(if_false) &&
                           if_true.tensor().type.element().lowered() == if_false.tensor().type.element().lowered();
  const auto [a, b] = of_pointers ? std::pair(if_true.tensor(), if_false.tensor())
                                  : promote("tl.where", if_true, if_false, Promotion::Weak);
  Type type = a.type.with_shape(broadcast_shape(chooser.type.shape, broadcast_shape(a.type.shape, b.type.shape)));
  type.is_const = a.type.is_const || b.type.is_const;
  return make(OpKind::Select,
              {broadcast(chooser, type.shape).id, broadcast(a, type.shape).id, broadcast(b, type.shape).id}, type);
}

Tensor Emitter::extremum(bool is_max, const Value& left, const Value& right, bool propagates_nan) {
  const auto widened = [&](const Value& value) {
    return natural_type(value).is(DType::Bf16) ? Value(cast(value.tensor(), DType::Fp32)) : value;
  };
  const Value first = widened(left);
  const auto [a, b] = promote(is_max ? "tl.maximum" : "tl.minimum", first, widened(right), Promotion::Strong);
  if (a.type.is_float()) {
    if (propagates_nan) return float_op(is_max ? OpKind::FMaxNan : OpKind::FMinNan, {a, b});
    return float_op(is_max ? OpKind::FMax : OpKind::FMin, {a, b});
  }
  if (a.type.is_signed()) return make(is_max ? OpKind::MaxS : OpKind::MinS, {a.id, b.id}, a.type);
  return make(is_max ? OpKind::MaxU : OpKind::MinU, {a.id, b.id}, a.type);
}

}  // namespace tilec::frontend
