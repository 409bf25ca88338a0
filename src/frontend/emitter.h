#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "frontend/constants.h"
#include "frontend/lower.h"
#include "frontend/value.h"
#include "ir/builder.h"

namespace tilec::frontend {

/// The type of a tensor, or the one that a compile-time number takes when it becomes a tensor by itself.
Type natural_type(const Value& value);

/// The common shape under NumPy's rules.
ir::Shape broadcast_shape(const ir::Shape& left, const ir::Shape& right);

/// Refuses tiles that are empty or too large.
void check_shape(const ir::Shape& shape);
std::string to_string(const ir::Shape& shape);

/// The wider type; between signs, the unsigned one unless it is narrower.
DType promote_integers(DType left, DType right);

Integer lowest_value(DType integer);
Integer highest_value(DType integer);

/// Emits IR under the language's typing rules. Operands are tensors or compile-time numbers.
class Emitter {
 public:
  /// How two operands reach one type.
  enum class Promotion : uint8_t {
    Strong,    ///< A compile-time number first takes its natural type.
    Weak,      ///< A compile-time number adopts the tensor's type unless its kind (bool, int, float) is higher.
    Division,  ///< As Weak, but 16-bit floats widen and signs may not mix.
  };

  Emitter(ir::Function& function, const Options& options) : builder_(function), options_(options) {}

  ir::Builder& builder() { return builder_; }
  ir::Function& function() const { return builder_.function(); }
  const Options& options() const { return options_; }

  // emitter.cpp

  /// Refuses a type that the target does not have.
  void check_supported(const Type& type) const;
  Tensor make(ir::OpKind kind, ir::Values operands, Type type, ir::Attributes attributes = {});
  /// Every element is `number`, rounded or wrapped.
  Tensor constant(const Value& number, const Type& type);
  Tensor constant(Integer number, const Type& type) { return constant(Value::integer(number), type); }
  Tensor to_tensor(const Value& value);
  /// Casts to the elements of `type`, and broadcasts to its shape.
  Tensor convert(const Value& value, const Type& type);
  /// Keeps the shape, and takes only the element type from `to`.
  Tensor cast(const Tensor& tensor, const Type& to, std::optional<Rounding> rounding = {});
  Tensor cast(const Tensor& tensor, DType to) { return cast(tensor, Type::of(to)); }
  Tensor bitcast(const Tensor& tensor, const Type& to);
  Tensor bitcast(const Tensor& tensor, DType to) { return bitcast(tensor, Type::of(to)); }
  /// Adds leading axes as needed.
  Tensor broadcast(const Tensor& tensor, const ir::Shape& shape);
  Tensor reshape(const Tensor& tensor, const ir::Shape& shape);
  /// The scalar int1 that a run-time `if` or `while` tests.
  Tensor condition(const Value& value);
  /// A mask in `shape`, which must hold int1.
  Tensor mask(const Value& value, const ir::Shape& shape);

  // arithmetic.cpp

  /// Converts both to one type and shape. `what` names the operation in errors.
  std::pair<Tensor, Tensor> promote(std::string_view what, const Value& left, const Value& right, Promotion promotion);
  /// Any arithmetic, bitwise or ordering operator.
  Tensor binary(Operator op, const Value& left, const Value& right, bool may_wrap = false);
  Tensor unary(Operator op, const Tensor& operand);
  Tensor select(const Value& condition, const Value& if_true, const Value& if_false);
  /// `tl.maximum` or `tl.minimum`.
  Tensor extremum(bool is_max, const Value& left, const Value& right, bool propagates_nan = false);
  Tensor absolute(const Tensor& operand);
  /// A float operation on operands of one type, by way of a wider one where the IR has no such operation.
  Tensor float_op(ir::OpKind kind, const std::vector<Tensor>& operands);

 private:
  Tensor cast_integer(const Tensor& tensor, DType to);
  Tensor cast_float(const Tensor& tensor, DType to, Rounding rounding);
  Tensor cast_pointer(const Tensor& tensor, const Type& to);
  Tensor decode_fp8e4b15(const Tensor& tensor);
  Tensor encode_fp8e4b15(const Tensor& half);

  Tensor offset_pointer(Operator op, const Value& left, const Value& right);
  Tensor compare(Operator op, const Value& left, const Value& right);
  Tensor integer_op(Operator op, const Tensor& left, const Tensor& right);
  void assert_no_overflow(Operator op, const Tensor& left, const Tensor& right);

  ir::Builder builder_;
  const Options& options_;
};

}  // namespace tilec::frontend
