// Python's own builtins, and the helpers of the `triton` module that kernels call.

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>

#include "frontend/evaluator.h"
#include "frontend/library/call.h"
#include "frontend/library/registry.h"
#include "support/bits.h"
#include "syntax/literals.h"

namespace tilec::frontend {
namespace {

Value length(Call& call) {
  const Value& object = call["object"];
  if (object.is(Kind::Tuple)) return Value::integer(std::ssize(object.items()));
  if (object.is_tensor()) throw call.bad_argument("object", "a tuple").with_help("a tile's extents are in its .shape");
  return Value::integer(std::ssize(iterate(call.host, object)));
}

Value tuple(Call& call) { return Value::tuple(call.has("args") ? iterate(call.host, call["args"]) : Values{}); }

Value dictionary(Call& call) {
  std::vector<std::string> keys;
  Values items;
  const auto put = [&](const std::string& key, const Value& item) {
    const auto index = std::find(keys.begin(), keys.end(), key) - keys.begin();
    if (index == std::ssize(keys)) keys.push_back(key);
    items.resize(keys.size());
    items[index] = item;
  };
  for (const Value& source : call["sources"].items()) {
    for (const Value& key : iterate(call.host, source)) put(key.str(), fold_subscript(call.host, source, key));
  }
  for (const auto& [key, item] : call.other_keywords()) put(key, item);
  return make_dictionary(std::move(keys), std::move(items));
}

Value dictionary_get(Call& call) {
  const Value* found = is_dictionary(call["self"]) ? call["self"].as<Tuple>()->field(call.text("key")) : nullptr;
  return found != nullptr ? *found : call["default"];
}

std::optional<double> parse_real(std::string text) {
  std::erase(text, ' ');
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  const double sign = text.starts_with('-') ? -1 : 1;
  if (text.starts_with('-') || text.starts_with('+')) text.erase(0, 1);
  if (text == "inf" || text == "infinity") return sign * INFINITY;
  if (text == "nan") return std::copysign(NAN, sign);
  char* end = nullptr;
  std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0' || text.find_first_not_of("0123456789.e+-") != std::string::npos)
    return std::nullopt;
  return sign * syntax::real_value(text);
}

Value to_float(Call& call) {
  const Value& x = call["x"];
  if (x.is_tensor()) return call.emit.cast(x.tensor(), x.tensor().type.is(DType::Fp64) ? DType::Fp64 : DType::Fp32);
  if (x.is_number()) return Value::real(x.real());
  const std::optional<double> parsed = x.is(Kind::String) ? parse_real(x.string()) : std::nullopt;
  return parsed ? Value::real(*parsed) : call.host.apply("float", {x});
}

Value to_int(Call& call) {
  const Value& x = call["x"];
  if (x.is_tensor()) throw call.bad_argument("x", "a constant").with_help("cast a run-time value with .to(tl.int32)");
  if (x.is_integer()) return Value::integer(x.integer());
  if (x.is(Kind::Real) && std::abs(x.real()) < 0x1p126) return Value::integer(static_cast<Integer>(x.real()));
  return call.host.apply("int", {x});
}

Value to_bool(Call& call) {
  if (call["x"].is_tensor()) return call.emit.cast(call["x"].tensor(), DType::Int1);
  return Value::boolean(truth(call.host, call["x"]));
}

Value to_str(Call& call) {
  return call["x"].is(Kind::Foreign) ? call.host.apply("str", {call["x"]}) : Value::string(call["x"].str());
}

Value absolute(Call& call) {
  const Value& x = call.operand("x");
  if (x.is_tensor()) return call.emit.absolute(x.tensor());
  if (x.is(Kind::Real)) return Value::real(std::abs(x.real()));
  return fold_unary(call.host, x.integer() < 0 ? Operator::Minus : Operator::Plus, x);
}

Value extremum(Call& call) {
  const bool is_max = call.detail<bool>();
  const Values items =
      call["args"].items().size() == 1 ? iterate(call.host, call["args"].items()[0]) : call["args"].items();
  if (items.empty()) throw error("{} needs at least one value", call.name());
  const bool is_constant = std::ranges::none_of(items, &Value::is_tensor);
  Value best = items[0];
  for (const Value& item : std::span(items).subspan(1)) {
    if (!is_constant) {
      best = call.emit.extremum(is_max, best, item, call.flag("propagate_nan"));
    } else if (truth(call.host, fold_binary(call.host, is_max ? Operator::Gt : Operator::Lt, item, best))) {
      best = item;
    }
  }
  return best;
}

Value sum(Call& call) {
  Value total = call.has("start") ? call["start"] : Value::integer(0);
  for (const Value& item : iterate(call.host, call["iterable"]))
    total = call.evaluator.binary(Operator::Add, total, item);
  return total;
}

Value any_or_all(Call& call) {
  const bool wanted = call.detail<bool>();
  const Values items = iterate(call.host, call["iterable"]);
  return Value::boolean(
      std::ranges::any_of(items, [&](const Value& item) { return truth(call.host, item) == wanted; }) == wanted);
}

Value zip(Call& call) {
  std::vector<Values> columns;
  for (const Value& source : call["iterables"].items()) columns.push_back(iterate(call.host, source));
  Values rows;
  const auto is_exhausted = [&](const Values& column) { return column.size() == rows.size(); };
  while (!columns.empty() && std::ranges::none_of(columns, is_exhausted)) {
    Values row;
    for (const Values& column : columns) row.push_back(column[rows.size()]);
    rows.push_back(Value::tuple(std::move(row)));
  }
  return Value::tuple(std::move(rows));
}

Value enumerate(Call& call) {
  Values rows = iterate(call.host, call["iterable"]);
  Integer count = call.integer("start", 0);
  for (Value& row : rows) row = Value::tuple({Value::integer(count++), row});
  return Value::tuple(std::move(rows));
}

Value reversed(Call& call) {
  const Values items = iterate(call.host, call["sequence"]);
  return Value::tuple({items.rbegin(), items.rend()});
}

Value get_attribute(Call& call) {
  const Values& fallback = call["default"].items();
  if (std::optional<Value> found = call.evaluator.attribute(call["object"], call.text("name"))) return *found;
  if (fallback.empty()) throw error("{} has no attribute '{}'", call["object"].describe(), call.text("name"));
  return fallback[0];
}

Value has_attribute(Call& call) {
  return Value::boolean(call.evaluator.attribute(call["object"], call.text("name")).has_value());
}

bool is_instance_of_builtin(const Value& object, std::string_view path) {
  const auto* view = object.as<View>();
  const Type* type = object.is(Kind::Type) ? &object.type() : nullptr;
  if (path == "builtins.int") return object.is_integer();
  if (path == "builtins.bool") return object.is(Kind::Bool);
  if (path == "builtins.float") return object.is(Kind::Real);
  if (path == "builtins.str") return object.is(Kind::String);
  if (path == "builtins.tuple" || path == "builtins.list" || path == "tuple") {
    return object.is(Kind::Tuple) && !is_aggregate(object) && !object.as<Tuple>()->owner.is(Kind::Builtin);
  }
  if (path == "tensor") return object.is_tensor() || (view != nullptr && !view->is_descriptor);
  if (path == "tensor_descriptor") return view != nullptr && view->is_descriptor;
  if (path == "constexpr") return object.is_constant() && !object.is(Kind::Tuple) && type == nullptr;
  if (path == "dtype") return type != nullptr;
  if (path == "pointer_type") return type != nullptr && type->is_pointer() && !type->is_tile();
  if (path == "block_type") return type != nullptr && type->is_tile();
  return object.is(Kind::Tuple) && is_builtin(object.as<Tuple>()->owner, path);
}

bool is_instance_of(Host& host, const Value& object, const Value& type) {
  if (type.is(Kind::Tuple)) {
    return std::ranges::any_of(type.items(), [&](const Value& option) { return is_instance_of(host, object, option); });
  }
  if (const auto* builtin = type.as<Builtin>()) return is_instance_of_builtin(object, builtin->spec.path);
  if (type.is(Kind::Class)) {
    if (!object.is(Kind::Tuple) || !object.as<Tuple>()->owner.is(Kind::Class)) return false;
    return object.as<Tuple>()->owner.as<Class>()->extends(*type.as<Class>());
  }
  return object.is_constant() && truth(host, host.apply("isinstance", {object, type}));
}

Value is_instance(Call& call) { return Value::boolean(is_instance_of(call.host, call["object"], call["type"])); }

Value range(Call& call) {
  auto range = std::make_shared<Range>();
  range->is_static = call.detail<bool>();
  for (const char* parameter : {"arg1", "arg2", "step"}) {
    const Value& bound = call[parameter];
    if (bound.is_integer() || (bound.is_none() && &bound != &call["arg1"])) continue;
    if (range->is_static) throw call.bad_argument(parameter, "a compile-time integer");
    if (!bound.is_tensor() || !bound.tensor().type.is_integer() || bound.tensor().type.size() != 1) {
      throw error("the bounds and step of a range must be scalar integers, got {}", bound.describe());
    }
  }
  const auto scalar = [&](const Value& bound) {
    return bound.is_tensor() ? call.emit.reshape(bound.tensor(), {}) : bound;
  };
  range->start = call.has("arg2") ? scalar(call["arg1"]) : Value::integer(0);
  range->stop = scalar(call[call.has("arg2") ? "arg2" : "arg1"]);
  range->step = call.has("step") ? scalar(call["step"]) : Value::integer(1);
  if (range->step.is_integer() && range->step.integer() == 0) throw error("the step of a range cannot be zero");
  if (!range->is_static) {
    // To the IR, 0 stages means that the loop does not say.
    range->attributes.num_stages = call.has("num_stages") ? std::max(call.integer("num_stages"), 1) : 0;
    range->attributes.unroll = std::max(call.integer("loop_unroll_factor", 0), 0);
    range->attributes.has_roles = call.flag("warp_specialize");
  }
  return range;
}

Value slice(Call& call) { return make_slice(call["start"], call["stop"], call["step"]); }

Value constant(Call& call) { return call["value"]; }
Value condition(Call& call) { return call["arg1"]; }

Value ceiling_division(Call& call) {
  Evaluator& evaluator = call.evaluator;
  const Value spare = evaluator.binary(Operator::Sub, call.operand("div"), Value::integer(1));
  return evaluator.binary(Operator::FloorDiv, evaluator.binary(Operator::Add, call.operand("x"), spare), call["div"]);
}

Integer whole_number(Call& call) {
  if (!call["n"].is_integer()) throw call.bad_argument("n", "a compile-time integer");
  return call["n"].integer();
}

Value next_power_of_two(Call& call) {
  const Integer number = whole_number(call);
  if (number > Integer{1} << 64) throw call.bad_argument("n", "an integer of at most 64 bits");
  Integer power = number > 0 ? 1 : 0;
  while (power < number) power *= 2;
  return Value::integer(power);
}

Value floor_log2(Call& call) {
  int exponent = 0;
  for (Integer number = whole_number(call); number > 1; number /= 2) ++exponent;
  return Value::integer(exponent);
}

Value replace_fields(Call& call) {
  const auto* original = call["instance"].as<Tuple>();
  if (original == nullptr || !original->owner.is(Kind::Class)) throw call.bad_argument("instance", "an aggregate");
  Values items = original->items;
  for (const auto& [name, value] : call.other_keywords()) {
    const Value* field = original->field(name);
    if (field == nullptr) throw error("{} has no field '{}'", original->owner.repr(), name);
    items[field - original->items.data()] =
        field->is_tensor() && value.is_number() ? call.emit.to_tensor(value) : value;
  }
  return Value::instance(original->owner, std::move(items), original->fields);
}

constexpr std::string_view kRangeSignature =
    "arg1 arg2? step? num_stages? loop_unroll_factor? disallow_acc_multi_buffer? flatten? warp_specialize? "
    "disable_licm?";

constexpr BuiltinSpec kBuiltins[] = {
    {"builtins.abs", "x", absolute},
    {"builtins.all", "iterable", any_or_all, 0},
    {"builtins.any", "iterable", any_or_all, 1},
    {"builtins.bool", "x", to_bool},
    {"builtins.dict", "*sources **", dictionary},
    {"builtins.enumerate", "iterable start?", enumerate},
    {"builtins.float", "x", to_float},
    {"builtins.getattr", "object name *default", get_attribute},
    {"builtins.hasattr", "object name", has_attribute},
    {"builtins.int", "x", to_int},
    {"builtins.isinstance", "object type", is_instance},
    {"builtins.len", "object", length},
    {"builtins.list", "args?", tuple},
    {"builtins.max", "*args propagate_nan?", extremum, 1},
    {"builtins.min", "*args propagate_nan?", extremum, 0},
    {"builtins.range", kRangeSignature, range},
    {"builtins.reversed", "sequence", reversed},
    {"builtins.str", "x", to_str},
    {"builtins.sum", "iterable start?", sum},
    {"builtins.tuple", "args?", tuple},
    {"builtins.zip", "*iterables", zip},
    {"dict.get", "self key default?", dictionary_get},
    {"_log2", "n", floor_log2},
    {"aggregate_replace", "instance **", replace_fields},
    {"cdiv", "x div", ceiling_division},
    {"condition", "arg1 disable_licm?", condition},
    {"constexpr", "value", constant},
    {"next_power_of_2", "n", next_power_of_two},
    {"range", kRangeSignature, range},
    {"slice", "start stop step", slice},
    {"static_range", "arg1 arg2? step?", range, 1},
    {"tuple", "args type?", tuple},
};

}  // namespace

BuiltinTable python_builtins() { return kBuiltins; }

}  // namespace tilec::frontend
