#pragma once

#include <vector>

#include "ir/function.h"

namespace tilec::ir {

/// Appends operations to a block, exactly as asked: folding is left to the passes, so that the sanitizer sees what
/// the user wrote. Only shape changes that change nothing are dropped.
class Builder {
 public:
  explicit Builder(Function& function) : Builder(function, function.body()) {}
  Builder(Function& function, Block& block) : function_(&function), block_(&block) {}

  Function& function() const { return *function_; }
  const Type& type(Value value) const { return function_->type(value); }

  Block& block() const { return *block_; }
  void set_block(Block& block) { block_ = &block; }
  LocationId location() const { return location_; }
  void set_location(LocationId location) { location_ = location; }

  /// Any operation. Regions can be built first, as free-standing blocks, and moved in.
  Op* op(OpKind kind, Values operands, const std::vector<Type>& results = {}, Attributes attributes = {},
         std::vector<Block> regions = {});
  /// An operation with one result.
  Value value(OpKind kind, Values operands, Type result, Attributes attributes = {});

  Value constant(Type type, uint64_t bits);
  Value integer(Type type, int64_t number) { return constant(std::move(type), static_cast<uint64_t>(number)); }
  Value i32(int32_t number) { return integer(Type::of(Scalar::I32), number); }
  Value i64(int64_t number) { return integer(Type::of(Scalar::I64), number); }
  Value boolean(bool truth) { return constant(Type::of(Scalar::I1), truth ? 1 : 0); }
  Value real(Type type, double number);
  Value arange(int length) { return value(OpKind::Arange, {}, Type::of(Scalar::I32, {length})); }

  /// An operation whose result has the type of its first operand.
  Value unary(OpKind kind, Value operand) { return value(kind, {operand}, type(operand)); }
  Value binary(OpKind kind, Value left, Value right) { return value(kind, {left, right}, type(left)); }
  /// CmpF for floats, otherwise CmpI.
  Value compare(Predicate predicate, Value left, Value right);
  Value select(Value condition, Value if_true, Value if_false);
  /// A conversion to numbers of type `to`, in the operand's shape.
  Value convert(OpKind kind, Value operand, Scalar to) { return value(kind, {operand}, type(operand).with_scalar(to)); }
  /// Truncates or sign-extends an integer as needed.
  Value resize_signed(Value operand, Scalar to);

  Value broadcast(Value operand, const Shape& shape);
  Value reshape(Value operand, const Shape& shape);
  Value trans(Value operand, std::vector<int> order);
  /// Spreads a tile of rank 1 along `axis` of `shape`.
  Value along_axis(Value operand, int axis, const Shape& shape);

  /// A Reduce or Scan of one tile whose region is the one operation `combiner`.
  Value combine(OpKind reduce_or_scan, OpKind combiner, Value tile, const Attributes& attributes);

  void yield(Values values) { op(OpKind::Yield, std::move(values)); }

 private:
  Function* function_;
  Block* block_;
  LocationId location_ = 0;
};

}  // namespace tilec::ir
