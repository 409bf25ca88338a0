#include "frontend/error.h"
#include "frontend/evaluator.h"
#include "frontend/indexing.h"

namespace tilec::frontend {

/// The method `__{prefix}{name}__` of an aggregate or a named tuple, bound to it.
std::optional<Value> Evaluator::special_method(const Value& object, std::string_view prefix, std::string_view name) {
  const auto* tuple = object.as<Tuple>();
  const Class* owner = tuple != nullptr ? tuple->owner.as<Class>() : nullptr;
  if (owner == nullptr) return std::nullopt;
  const std::optional<Value> method = owner->member(fmt::format("__{}{}__", prefix, name));
  return method ? std::optional(make_method(object, *method)) : std::nullopt;
}

Value Evaluator::binary(Operator op, const Value& left, const Value& right) {
  if (op == Operator::Is || op == Operator::IsNot)
    return Value::boolean(identical(left, right) == (op == Operator::Is));
  if (op == Operator::In) return contains(right, left);
  if (op == Operator::NotIn) return unary(Operator::Not, contains(right, left));
  if (const auto method = special_method(left, "", function_name(op))) return call(*method, {{right}});
  if (const auto method = special_method(right, "r", function_name(op))) return call(*method, {{left}});
  if (!left.is_tensor() && !right.is_tensor()) return fold_binary(host_, op, left, right);

  const Value& other = left.is_tensor() ? right : left;
  if (other.is_tensor() || other.is_number()) return emit_.binary(op, left, right);
  if (other.is_none() && (op == Operator::Eq || op == Operator::Ne)) return Value::boolean(op == Operator::Ne);
  throw error("'{}' cannot be applied to {} and {}", spelling(op), left.describe(), right.describe());
}

Value Evaluator::unary(Operator op, const Value& operand) {
  if (operand.is_tensor()) return emit_.unary(op, operand.tensor());
  if (const auto method = special_method(operand, "", function_name(op))) return call(*method, {});
  return fold_unary(host_, op, operand);
}

Value Evaluator::contains(const Value& container, const Value& item) {
  if (container.is(Kind::String) && item.is(Kind::String)) {
    return Value::boolean(container.string().find(item.string()) != std::string::npos);
  }
  if (container.is(Kind::Foreign) && !item.is_tensor()) return host_.apply("contains", {container, item});
  Value found = Value::boolean(false);
  for (const Value& candidate : iterate(host_, container)) {
    Value matches = binary(Operator::Eq, item, candidate);
    if (matches.is_tensor()) {
      found = found.is_tensor() ? Value(emit_.binary(Operator::Or, found, matches)) : matches;
    } else if (truth(host_, matches)) {
      return matches;
    }
  }
  return found;
}

Value Evaluator::subscript(const Value& object, const Value& index) {
  if (object.is_tensor() || object.is_number()) return index_tile(emit_, emit_.to_tensor(object), index);
  if (const auto method = special_method(object, "", "getitem")) return call(*method, {{index}});
  return fold_subscript(host_, object, index);
}

Value Evaluator::apply(std::string_view function, const Values& operands) {
  if (function == "getitem" && operands.size() == 2) return subscript(operands[0], operands[1]);
  for (int index = 1; index <= static_cast<int>(Operator::Not); ++index) {
    const auto op = static_cast<Operator>(index);
    if (function_name(op) != function || operands.size() != (op >= Operator::Plus ? 1U : 2U)) continue;
    return op >= Operator::Plus ? unary(op, operands[0]) : binary(op, operands[0], operands[1]);
  }
  throw error("there is no operator '{}' with {} operands", function, operands.size());
}

}  // namespace tilec::frontend
