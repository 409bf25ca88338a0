#include "frontend/objects.h"

#include <algorithm>

#include "frontend/error.h"
#include "frontend/host.h"

namespace tilec::frontend {

CompileError unlocated_error(std::string message) { return {{}, std::move(message)}; }

Builtin::Builtin(BuiltinSpec spec) : spec(spec) {
  for (std::string_view text = spec.signature; !text.empty();) {
    std::string_view name = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(name.size() + 1, text.size()));
    takes_any_keyword = name == "**";
    if (takes_any_keyword) break;
    is_optional.push_back(name.ends_with('?'));
    if (name.ends_with('?')) name.remove_suffix(1);
    if (name.starts_with('*')) {
      rest = static_cast<int>(parameters.size());
      name.remove_prefix(1);
    }
    parameters.push_back(name);
  }
}

std::string Builtin::display_name() const {
  for (const std::string_view prefix : {"builtins.", "extra."}) {
    if (spec.path.starts_with(prefix)) return std::string(spec.path.substr(prefix.size()));
  }
  return (spec.path.find('.') == std::string_view::npos ? "tl." : "") + std::string(spec.path);
}

std::string Builtin::parameter_list() const {
  std::string text;
  for (const std::string_view name : parameters) text.append(text.empty() ? "" : ", ").append(name);
  return "(" + text + ")";
}

bool is_builtin(const Value& value, std::string_view path) {
  const auto* builtin = value.as<Builtin>();
  return builtin != nullptr && builtin->spec.path == path;
}

Value make_method(Value receiver, Value function) {
  auto method = std::make_shared<Method>();
  method->receiver = std::move(receiver);
  method->function = std::move(function);
  return method;
}

Value make_slice(Value start, Value stop, Value step) {
  auto slice = std::make_shared<Slice>();
  slice->start = std::move(start);
  slice->stop = std::move(stop);
  slice->step = std::move(step);
  return slice;
}

Value make_dictionary(std::vector<std::string> keys, Values items) {
  return Value::instance(*library_member("builtins.dict"), std::move(items), std::move(keys));
}

bool is_dictionary(const Value& value) {
  const auto* tuple = value.as<Tuple>();
  return tuple != nullptr && is_builtin(tuple->owner, "builtins.dict");
}

bool is_aggregate(const Value& value) {
  const auto* tuple = value.as<Tuple>();
  const Class* owner = tuple != nullptr ? tuple->owner.as<Class>() : nullptr;
  return owner != nullptr && owner->is_aggregate();
}

Value type_of(const Value& value) {
  if (value.is_tensor()) return value.tensor().type;
  if (!value.is(Kind::Tuple)) return Value::instance(*library_member("constexpr_type"), {value}, {"value"});
  Values types;
  for (const Value& item : value.items()) types.push_back(type_of(item));
  return Value::instance(*library_member("tuple_type"), std::move(types), {});
}

Value integer_tuple(std::span<const int> numbers) {
  Values items;
  for (const int number : numbers) items.push_back(Value::integer(number));
  return Value::tuple(std::move(items));
}

}  // namespace tilec::frontend
