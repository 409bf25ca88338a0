#include "frontend/constants.h"

#include <algorithm>
#include <cmath>

#include "frontend/error.h"
#include "frontend/lower.h"
#include "frontend/objects.h"

namespace tilec::frontend {
namespace {

using MaybeValue = std::optional<Value>;

constexpr int kIntegerBits = 127;

template <class T>
MaybeValue compare(Operator op, const T& left, const T& right) {
  switch (op) {
    case Operator::Lt: return Value::boolean(left < right);
    case Operator::Le: return Value::boolean(left <= right);
    case Operator::Gt: return Value::boolean(left > right);
    case Operator::Ge: return Value::boolean(left >= right);
    default: return std::nullopt;
  }
}

MaybeValue fold_reals(Operator op, double left, double right) {
  switch (op) {
    case Operator::Add: return Value::real(left + right);
    case Operator::Sub: return Value::real(left - right);
    case Operator::Mul: return Value::real(left * right);
    case Operator::Div: return Value::real(left / right);
    case Operator::FloorDiv:
    case Operator::Mod: {
      double rest = std::fmod(left, right);
      if (rest != 0 && (rest < 0) != (right < 0)) rest += right;
      if (op == Operator::FloorDiv) return Value::real(std::round((left - rest) / right));
      return Value::real(rest == 0 ? std::copysign(0.0, right) : rest);
    }
    case Operator::Pow: {
      const double power = std::pow(left, right);
      if (std::isfinite(power) || !std::isfinite(left) || !std::isfinite(right)) return Value::real(power);
      throw error("{} ** {} has no finite real value", left, right);
    }
    default: return compare(op, left, right);
  }
}

MaybeValue integer_power(Integer base, Integer exponent) {
  Integer power = 1;
  for (; exponent > 0; exponent >>= 1) {
    if ((exponent & 1) != 0 && __builtin_mul_overflow(power, base, &power)) return std::nullopt;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return std::nullopt;
  }
  return Value::integer(power);
}

/// Gives nothing on overflow.
MaybeValue fold_integers(Operator op, Integer left, Integer right) {
  Integer result = 0;
  const auto unless = [&](bool overflow) { return overflow ? MaybeValue() : Value::integer(result); };
  if ((op == Operator::Shl || op == Operator::Shr) && right < 0) throw error("the shift count {} is negative", right);
  switch (op) {
    case Operator::Add: return unless(__builtin_add_overflow(left, right, &result));
    case Operator::Sub: return unless(__builtin_sub_overflow(left, right, &result));
    case Operator::Mul: return unless(__builtin_mul_overflow(left, right, &result));
    case Operator::FloorDiv:
    case Operator::Mod: {
      if (right == -1) return op == Operator::Mod ? Value::integer(0) : fold_integers(Operator::Sub, 0, left);
      const bool rounded_up = left % right != 0 && (left < 0) != (right < 0);
      if (op == Operator::Mod) return Value::integer(left % right + (rounded_up ? right : 0));
      return Value::integer(left / right - (rounded_up ? 1 : 0));
    }
    case Operator::Pow:
      if (right >= 0) return integer_power(left, right);
      [[fallthrough]];
    case Operator::Div: return fold_reals(op, static_cast<double>(left), static_cast<double>(right));
    case Operator::Shl:
      return unless(right >= kIntegerBits || __builtin_mul_overflow(left, Integer{1} << right, &result));
    case Operator::Shr: return Value::integer(left >> std::min<Integer>(right, kIntegerBits));
    case Operator::And: return Value::integer(left & right);
    case Operator::Or: return Value::integer(left | right);
    case Operator::Xor: return Value::integer(left ^ right);
    default: return compare(op, left, right);
  }
}

MaybeValue fold_numbers(Operator op, const Value& left, const Value& right) {
  if (op >= Operator::Div && op <= Operator::Mod && right.real() == 0) {
    throw error("division by zero in {} {} {}", left.repr(), spelling(op), right.repr());
  }
  if (!left.is_integer() || !right.is_integer()) return fold_reals(op, left.real(), right.real());
  MaybeValue result = fold_integers(op, left.integer(), right.integer());
  const bool is_logical = op >= Operator::And && op <= Operator::Xor && left.is(Kind::Bool) && right.is(Kind::Bool);
  return is_logical ? Value::boolean(result->integer() != 0) : result;
}

MaybeValue fold_tuples(Host& host, Operator op, const Value& left, const Value& right) {
  if (op == Operator::Mul && left.is_integer() && right.is(Kind::Tuple)) return fold_tuples(host, op, right, left);
  if (!left.is(Kind::Tuple)) return std::nullopt;
  Values items = left.items();
  if (op == Operator::Mul && right.is_integer()) {
    const Integer count = items.empty() ? 0 : std::clamp<Integer>(right.integer(), 0, kMaxOperations + 1);
    if (count * static_cast<Integer>(items.size()) > kMaxOperations)
      throw error("a tuple holds at most {} items", kMaxOperations);
    items.clear();
    for (Integer round = 0; round < count; ++round) items.insert(items.end(), left.items().begin(), left.items().end());
    return Value::tuple(std::move(items));
  }
  if (!right.is(Kind::Tuple)) return std::nullopt;
  const Values& others = right.items();
  if (op == Operator::Add) {
    items.insert(items.end(), others.begin(), others.end());
    return Value::tuple(std::move(items));
  }
  if (op < Operator::Lt) return std::nullopt;
  for (size_t index = 0; index < std::min(items.size(), others.size()); ++index) {
    if (!equal(host, items[index], others[index])) return fold_binary(host, op, items[index], others[index]);
  }
  return compare(op, items.size(), others.size());
}

/// The positions that a slice picks from `size` items.
std::vector<size_t> positions(const Slice& slice, Integer size) {
  for (const Value* part : {&slice.start, &slice.stop, &slice.step}) {
    if (!part->is_none() && !part->is_integer())
      throw error("a slice needs compile-time integers, got {}", part->describe());
  }
  const Integer step = slice.step.is_none() ? 1 : slice.step.integer();
  const Integer lowest = step < 0 ? -1 : 0;
  const auto bound = [&](const Value& value, bool is_upper) {
    if (value.is_none()) return is_upper ? size + lowest : lowest;
    return std::clamp(value.integer() + (value.integer() < 0 ? size : 0), lowest, size + lowest);
  };
  const Integer start = bound(slice.start, step < 0);
  std::vector<size_t> result(static_cast<size_t>(range_length(start, bound(slice.stop, step > 0), step)));
  for (size_t index = 0; index < result.size(); ++index) result[index] = static_cast<size_t>(start + step * index);
  return result;
}

}  // namespace

std::string_view function_name(Operator op) {
  static constexpr std::string_view kNames[] = {
      "",       "add",    "sub",      "mul", "matmul", "truediv", "floordiv", "mod", "pow", "lshift",
      "rshift", "and",    "or",       "xor", "eq",     "ne",      "lt",       "le",  "gt",  "ge",
      "is",     "is_not", "contains", "",    "pos",    "neg",     "invert",   "not"};
  return kNames[static_cast<int>(op)];
}

bool truth(Host& host, const Value& value) {
  switch (value.kind()) {
    case Kind::None: return false;
    case Kind::Bool:
    case Kind::Integer:
    case Kind::Real: return value.real() != 0;
    case Kind::String: return !value.string().empty();
    case Kind::Tuple: return !value.items().empty() || is_aggregate(value);
    case Kind::Tensor: throw error("this condition must be known at compile time, but it is {}", value.describe());
    case Kind::Foreign: return host.apply("truth", {value}).integer() != 0;
    default: return true;
  }
}

bool identical(const Value& left, const Value& right) {
  if (left.kind() != right.kind()) return false;
  if (left.object() == right.object()) return left.integer() == right.integer();
  switch (left.kind()) {
    case Kind::String: return left.string() == right.string();
    case Kind::Type: return left.type() == right.type();
    case Kind::Tensor: return left.tensor().id == right.tensor().id && left.tensor().type == right.tensor().type;
    case Kind::Module: return left.as<Module>()->path == right.as<Module>()->path;
    default: return left.host_object() != nullptr && left.host_object()->identity() == right.host_object()->identity();
  }
}

bool equal(Host& host, const Value& left, const Value& right) {
  if (left.is_integer() && right.is_integer()) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return left.real() == right.real();
  if (identical(left, right)) return true;
  if (left.is_tensor() || right.is_tensor()) throw error("tuples of run-time values cannot be compared");
  if (left.is(Kind::Tuple) && right.is(Kind::Tuple)) {
    return std::ranges::equal(left.items(), right.items(),
                              [&](const Value& a, const Value& b) { return equal(host, a, b); });
  }
  return (left.is(Kind::Foreign) || right.is(Kind::Foreign)) && truth(host, host.apply("eq", {left, right}));
}

Value fold_binary(Host& host, Operator op, const Value& left, const Value& right) {
  if (op == Operator::Eq || op == Operator::Ne) return Value::boolean(equal(host, left, right) == (op == Operator::Eq));
  MaybeValue result;
  if (left.is_number() && right.is_number()) {
    result = fold_numbers(op, left, right);
  } else if (left.is(Kind::String) && right.is(Kind::String)) {
    result = op == Operator::Add ? Value::string(left.string() + right.string())
                                 : compare(op, left.string(), right.string());
  } else {
    result = fold_tuples(host, op, left, right);
  }
  if (result) return *result;
  const bool host_may_know = left.is(Kind::Foreign) || right.is(Kind::Foreign) || left.is(Kind::String) ||
                             (left.is_integer() && right.is_integer());
  const bool explodes = (op == Operator::Pow || op == Operator::Shl || op == Operator::Mul) && right.is_integer() &&
                        right.integer() > kMaxOperations && (op != Operator::Mul || left.is(Kind::String));
  if (host_may_know && explodes) throw error("{} {} {} is too large", left.repr(), spelling(op), right.repr());
  if (host_may_know) return host.apply(function_name(op), {left, right});
  throw error("'{}' cannot be applied to {} and {}", spelling(op), left.describe(), right.describe());
}

Value fold_unary(Host& host, Operator op, const Value& operand) {
  if (op == Operator::Not) return Value::boolean(!truth(host, operand));
  if (operand.is(Kind::Foreign)) return host.apply(function_name(op), {operand});
  if (operand.is_integer()) {
    if (op == Operator::Minus) return fold_binary(host, Operator::Sub, Value::integer(0), operand);
    return Value::integer(op == Operator::Invert ? ~operand.integer() : operand.integer());
  }
  if (operand.is(Kind::Real) && op != Operator::Invert)
    return op == Operator::Minus ? Value::real(-operand.real()) : operand;
  throw error("unary '{}' cannot be applied to {}", spelling(op), operand.describe());
}

Value fold_subscript(Host& host, const Value& object, const Value& index) {
  if (object.is(Kind::Foreign) || object.is(Kind::String)) return host.apply("getitem", {object, index});
  if (!object.is(Kind::Tuple)) throw error("{} cannot be indexed", object.describe());
  if (is_dictionary(object)) {
    const Value* entry = index.is(Kind::String) ? object.as<Tuple>()->field(index.string()) : nullptr;
    if (entry == nullptr) throw error("the dictionary has no key {}", index.repr());
    return *entry;
  }
  const Values& items = object.items();
  const auto size = static_cast<Integer>(items.size());
  if (const auto* slice = index.as<Slice>()) {
    Values picked;
    for (const size_t position : positions(*slice, size)) picked.push_back(items[position]);
    return Value::tuple(std::move(picked));
  }
  if (!index.is_integer()) {
    throw error("a tuple's index must be a compile-time integer, got {}", index.describe())
        .with_help("a loop over tl.static_range has a compile-time variable");
  }
  if (index.integer() < -size || index.integer() >= size) {
    throw error("index {} is out of range for a tuple of {} items", index.integer(), size);
  }
  return items[static_cast<size_t>(index.integer() + (index.integer() < 0 ? size : 0))];
}

Integer range_length(Integer start, Integer stop, Integer step) {
  if (step == 0) throw error("the step cannot be zero");
  Integer distance = 0;
  if (__builtin_sub_overflow(stop, start, &distance)) throw error("the range from {} to {} is too long", start, stop);
  if (distance == 0 || (distance < 0) != (step < 0)) return 0;
  return (distance + (step < 0 ? 1 : -1)) / step + 1;
}

Values iterate(Host& host, const Value& value) {
  Values items;
  if (is_dictionary(value)) {
    for (const std::string& key : value.as<Tuple>()->fields) items.push_back(Value::string(key));
    return items;
  }
  if (value.is(Kind::Tuple)) return value.items();
  if (value.is(Kind::Foreign) || value.is(Kind::String)) return host.apply("tuple", {value}).items();
  const auto* range = value.as<Range>();
  if (range == nullptr || !range->has_constant_bounds()) {
    throw error("expected a tuple or a range with compile-time bounds, got {}", value.describe());
  }
  const Integer length = range_length(range->start.integer(), range->stop.integer(), range->step.integer());
  if (length > kMaxOperations)
    throw error("{} is too long to unroll: the limit is {} operations", value.repr(), kMaxOperations);
  for (Integer index = 0; index < length; ++index) {
    items.push_back(Value::integer(range->start.integer() + index * range->step.integer()));
  }
  return items;
}

}  // namespace tilec::frontend
