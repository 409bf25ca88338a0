#include "ir/builder.h"

#include <algorithm>

#include "support/bits.h"

namespace tilec::ir {

Op* Builder::op(OpKind kind, Values operands, const std::vector<Type>& results, Attributes attributes,
                std::vector<Block> regions) {
  Op* op = function_->create_op(kind, std::move(operands), std::move(attributes), location_);
  op->regions = std::move(regions);
  for (const Type& result : results) function_->add_result(op, result);
  block_->ops.push_back(op);
  return op;
}

Value Builder::value(OpKind kind, Values operands, Type result, Attributes attributes) {
  return function_->add_result(op(kind, std::move(operands), {}, std::move(attributes)), std::move(result));
}

Value Builder::constant(Type type, uint64_t bits) {
  bits &= low_bits(type.bits());
  return value(OpKind::Constant, {}, std::move(type), {.bits = bits});
}

Value Builder::real(Type type, double number) {
  const uint64_t bits = float_bits(type.scalar, number);
  return constant(std::move(type), bits);
}

Value Builder::compare(Predicate predicate, Value left, Value right) {
  const OpKind kind = type(left).is_float() ? OpKind::CmpF : OpKind::CmpI;
  return value(kind, {left, right}, type(left).with_scalar(Scalar::I1), {.predicate = predicate});
}

Value Builder::select(Value condition, Value if_true, Value if_false) {
  return value(OpKind::Select, {condition, if_true, if_false}, type(if_true));
}

Value Builder::resize_signed(Value operand, Scalar to) {
  const int from = type(operand).bits();
  if (from == bit_width(to)) return operand;
  return convert(from < bit_width(to) ? OpKind::ExtS : OpKind::Trunc, operand, to);
}

Value Builder::broadcast(Value operand, const Shape& shape) {
  if (type(operand).shape == shape) return operand;
  return value(OpKind::Broadcast, {operand}, type(operand).with_shape(shape));
}

Value Builder::reshape(Value operand, const Shape& shape) {
  if (type(operand).shape == shape) return operand;
  return value(OpKind::Reshape, {operand}, type(operand).with_shape(shape));
}

Value Builder::trans(Value operand, std::vector<int> order) {
  if (std::is_sorted(order.begin(), order.end())) return operand;
  Shape shape;
  for (const int axis : order) shape.push_back(type(operand).shape[axis]);
  return value(OpKind::Trans, {operand}, type(operand).with_shape(std::move(shape)), {.dims = std::move(order)});
}

Value Builder::along_axis(Value operand, int axis, const Shape& shape) {
  Shape line(shape.size(), 1);
  line[axis] = shape[axis];
  return broadcast(reshape(operand, line), shape);
}

Value Builder::combine(OpKind reduce_or_scan, OpKind combiner, Value tile, const Attributes& attributes) {
  Type result = type(tile);
  std::vector<Block> regions(1);
  const Value left = function_->add_argument(regions[0], result.element());
  const Value right = function_->add_argument(regions[0], result.element());
  Builder inner(*function_, regions[0]);
  inner.set_location(location_);
  inner.yield({inner.binary(combiner, left, right)});
  if (reduce_or_scan == OpKind::Reduce) result.shape.erase(result.shape.begin() + attributes.axis);
  return op(reduce_or_scan, {tile}, {result}, attributes, std::move(regions))->result();
}

}  // namespace tilec::ir
