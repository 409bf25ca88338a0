// Code generators spell some simple operations out at length, and test indices more than they need to.

#include <cmath>

#include "analysis/index_map.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Predicate;
using ir::Value;

/// `lesser < greater`, or `<=` if it is not strict.
struct Order {
  Value lesser;
  Value greater;
  bool is_strict;
};

class Idioms {
 public:
  explicit Idioms(ir::Function& function) : function_(function), facts_(function) {}

  void rewrite(ir::Builder& b, Op& op) const {
    switch (op.kind) {
      case OpKind::CmpI: return decide_by_ranges(op) ? void() : narrow_comparison(b, op);
      case OpKind::And: return merge_bounds(op);
      case OpKind::Mul: return select_by_condition(b, op);
      case OpKind::Add: return find_integer_extreme(op);
      case OpKind::Select: return find_float_extreme(op);
      case OpKind::Libdevice: return multiply_out_power(b, op);
      default: return;
    }
  }

 private:
  static void become(Op& op, OpKind kind, ir::Values operands, ir::Attributes attributes = {}) {
    op.kind = kind;
    op.operands = std::move(operands);
    op.attributes = std::move(attributes);
  }

  /// Of a signed or a float comparison.
  std::optional<Order> order_of(Value condition, OpKind kind) const {
    const Op* test = function_.defined_by(condition, kind);
    if (test == nullptr) return std::nullopt;
    const Predicate predicate = test->attributes.predicate;
    if (predicate == Predicate::Lt || predicate == Predicate::Le)
      return Order{test->operands[0], test->operands[1], predicate == Predicate::Lt};
    if (predicate == Predicate::Gt || predicate == Predicate::Ge)
      return Order{test->operands[1], test->operands[0], predicate == Predicate::Gt};
    return std::nullopt;
  }

  bool decide_by_ranges(Op& op) const {
    const std::optional<Order> order = order_of(op.result(), OpKind::CmpI);
    const ir::Type& type = function_.type(op.operands[0]);
    if (!order || !type.is_integer() || type.bits() < 32) return false;
    const analysis::Range lesser = facts_[order->lesser].range;
    const analysis::Range greater = facts_[order->greater].range;
    const bool always = order->is_strict ? lesser.high < greater.low : lesser.high <= greater.low;
    const bool never = order->is_strict ? lesser.low >= greater.high : lesser.low > greater.high;
    if (always || never) become(op, OpKind::Constant, {}, {.bits = always ? 1U : 0U});
    return always || never;
  }

  /// Whether the value is an i32 with its sign extended.
  bool is_narrow(Value value) const {
    if (const std::optional<int64_t> number = function_.constant_int(value))
      return *number == static_cast<int32_t>(*number);
    const Op* op = function_.definition(value);
    if (op != nullptr && analysis::only_moves_elements(op->kind)) return is_narrow(op->operands[0]);
    return op != nullptr && op->kind == OpKind::ExtS && function_.type(op->operands[0]).bits() == 32;
  }

  Value narrowed(ir::Builder& b, Value value) const {
    const ir::Type type = b.type(value).with_scalar(ir::Scalar::I32);
    if (const std::optional<int64_t> number = function_.constant_int(value)) return b.integer(type, *number);
    const Op& op = *function_.definition(value);
    return op.kind == OpKind::ExtS ? op.operands[0]
                                   : b.value(op.kind, {narrowed(b, op.operands[0])}, type, op.attributes);
  }

  /// Extending the sign keeps both the signed and the unsigned order.
  void narrow_comparison(ir::Builder& b, Op& op) const {
    if (b.type(op.operands[0]).bits() == 64 && is_narrow(op.operands[0]) && is_narrow(op.operands[1]))
      op.operands = {narrowed(b, op.operands[0]), narrowed(b, op.operands[1])};
  }

  bool is_same(Value one, Value other) const {
    return one == other || (function_.constant_bits(one) && function_.type(one) == function_.type(other) &&
                            function_.constant_bits(one) == function_.constant_bits(other));
  }

  /// `(a <= b) & (b <= a)`
  void merge_bounds(Op& op) const {
    const std::optional<Order> one = order_of(op.operands[0], OpKind::CmpI);
    const std::optional<Order> other = order_of(op.operands[1], OpKind::CmpI);
    if (one && other && !one->is_strict && !other->is_strict && is_same(one->lesser, other->greater) &&
        is_same(one->greater, other->lesser))
      become(op, OpKind::CmpI, {one->lesser, one->greater}, {.predicate = Predicate::Eq});
  }

  /// `a * condition`
  void select_by_condition(ir::Builder& b, Op& op) const {
    for (const int side : {0, 1}) {
      const Op* widening = function_.defined_by(op.operands[side], OpKind::ExtU);
      if (widening != nullptr && b.type(widening->operands[0]).is_bool())
        return become(op, OpKind::Select,
                      {widening->operands[0], op.operands[1 - side], b.integer(b.type(op.result()), 0)});
    }
  }

  /// `a * (a <= b) + b * (b < a)`, with the products as selects.
  void find_integer_extreme(Op& op) const {
    const Op* first = function_.defined_by(op.operands[0], OpKind::Select);
    const Op* second = function_.defined_by(op.operands[1], OpKind::Select);
    if (first == nullptr || second == nullptr || function_.constant_int(first->operands[2]) != 0 ||
        function_.constant_int(second->operands[2]) != 0)
      return;
    const std::optional<Order> one = order_of(first->operands[0], OpKind::CmpI);
    const std::optional<Order> other = order_of(second->operands[0], OpKind::CmpI);
    if (!one || !other || one->is_strict == other->is_strict || !is_same(one->lesser, other->greater) ||
        !is_same(one->greater, other->lesser))
      return;
    const ir::Values both = {first->operands[1], second->operands[1]};
    if (is_same(both[0], one->lesser) && is_same(both[1], one->greater)) {
      become(op, OpKind::MinS, both);
    } else if (is_same(both[0], one->greater) && is_same(both[1], one->lesser)) {
      become(op, OpKind::MaxS, both);
    }
  }

  /// `where((a > bound) | (a != a), a, bound)`. It gives `bound` for either zero, so that must be the zero that wins.
  void find_float_extreme(Op& op) const {
    const Op* either = function_.defined_by(op.operands[0], OpKind::Or);
    const auto [value, bound] = std::pair(op.operands[1], op.operands[2]);
    const std::optional<uint64_t> bits = function_.constant_bits(bound);
    if (either == nullptr || !bits || function_.type(bound).scalar != ir::Scalar::F32) return;
    const std::optional<Order> order = order_of(either->operands[0], OpKind::CmpF);
    const Op* nan_test = function_.defined_by(either->operands[1], OpKind::CmpF);
    if (!order || !order->is_strict || nan_test == nullptr || nan_test->attributes.predicate != Predicate::Ne ||
        nan_test->operands != ir::Values{value, value})
      return;
    const double number = ir::float_value(ir::Scalar::F32, *bits);
    if (order->greater == value && order->lesser == bound && (number != 0 || !std::signbit(number))) {
      become(op, OpKind::FMaxNan, {value, bound});
    } else if (order->lesser == value && order->greater == bound && (number != 0 || std::signbit(number))) {
      become(op, OpKind::FMinNan, {value, bound});
    }
  }

  /// By squaring, as libdevice does in a loop.
  void multiply_out_power(ir::Builder& b, Op& op) const {
    constexpr int64_t kLargestExponent = 64;
    if (op.attributes.text != "__nv_powif") return;
    int64_t exponent = function_.constant_int(op.operands[1]).value_or(0);
    if (exponent < 1 || exponent > kLargestExponent) return;
    Value power;
    for (Value square = op.operands[0]; exponent != 0; exponent /= 2) {
      if (exponent % 2 != 0) power = power ? b.binary(OpKind::FMul, power, square) : square;
      square = b.binary(OpKind::FMul, square, square);
    }
    become(op, OpKind::Bitcast, {power});
  }

  ir::Function& function_;
  analysis::FactTable facts_;
};

}  // namespace

void shorten_idioms(ir::Function& function) {
  const Idioms idioms(function);
  rewrite_ops(function, [&](ir::Builder& b, Op& op) {
    idioms.rewrite(b, op);
    return true;
  });
}

}  // namespace tilec::passes
