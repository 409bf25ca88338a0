#include "frontend/value.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "frontend/error.h"
#include "frontend/host.h"
#include "frontend/lower.h"
#include "frontend/objects.h"

namespace tilec::frontend {
namespace {

template <class T>
struct Box : Object {
  explicit Box(T content) : content(std::move(content)) {}
  T content;
};

template <class T>
const T& unbox(const Object* object) {
  return static_cast<const Box<T>*>(object)->content;
}

std::string real_repr(double number) {
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string tuple_repr(const Tuple& tuple) {
  constexpr size_t kLongestRepr = 4096;
  const auto* owner = tuple.owner.as<Class>();
  std::string text = owner != nullptr ? owner->name + "(" : "(";
  for (size_t index = 0; index < tuple.items.size(); ++index) {
    if (index > 0) text += ", ";
    if (text.size() > kLongestRepr) return text + "...)";
    if (!tuple.fields.empty()) text += tuple.fields[index] + "=";
    text += tuple.items[index].repr();
  }
  return text + (tuple.items.size() == 1 && tuple.fields.empty() ? ",)" : ")");
}

}  // namespace

Value::Value(const Value& other) = default;
Value& Value::operator=(const Value& other) { return *this = Value(other); }
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Value::Value(Tensor tensor) : Value(Kind::Tensor, 0, std::make_shared<Box<Tensor>>(std::move(tensor))) {}
Value::Value(Type type) : Value(Kind::Type, 0, std::make_shared<Box<Type>>(std::move(type))) {}

Value Value::real(double number) { return {Kind::Real, std::bit_cast<int64_t>(number)}; }
Value Value::string(std::string text) {
  constexpr size_t kMaxBytes = size_t{1} << 26;
  if (text.size() > kMaxBytes) throw error("a string holds at most {} bytes", kMaxBytes);
  return {Kind::String, 0, std::make_shared<Box<std::string>>(std::move(text))};
}
Value Value::tuple(Values items, std::vector<std::string> fields) {
  return instance({}, std::move(items), std::move(fields));
}

Value Value::instance(Value owner, Values items, std::vector<std::string> fields) {
  // A tuple's bits hold its depth and its number of items at every depth, so that walks over it stay bounded.
  int64_t depth = 1;
  int64_t size = std::ssize(items);
  for (const Value& item : items) {
    if (!item.is(Kind::Tuple)) continue;
    depth = std::max(depth, static_cast<int64_t>(item.bits_ >> 64) + 1);
    size += static_cast<int64_t>(item.bits_);
  }
  if (depth > kMaxNesting) throw error("tuples nest more than {} levels deep", kMaxNesting);
  if (size > kMaxOperations) throw error("a tuple holds at most {} items", kMaxOperations);

  auto tuple = std::make_shared<Tuple>();
  tuple->items = std::move(items);
  tuple->fields = std::move(fields);
  tuple->owner = std::move(owner);
  return {Kind::Tuple, Integer{depth} << 64 | size, std::move(tuple)};
}

double Value::real() const {
  return is(Kind::Real) ? std::bit_cast<double>(static_cast<int64_t>(bits_)) : static_cast<double>(bits_);
}

const std::string& Value::string() const {
  TILEC_ASSERT(is(Kind::String));
  return unbox<std::string>(object());
}

const Type& Value::type() const {
  TILEC_ASSERT(is(Kind::Type));
  return unbox<Type>(object());
}

const Tensor& Value::tensor() const {
  TILEC_ASSERT(is(Kind::Tensor));
  return unbox<Tensor>(object());
}

const Values& Value::items() const {
  TILEC_ASSERT(is(Kind::Tuple));
  return as<Tuple>()->items;
}

const HostObject* Value::host_object() const {
  return kind_ >= Kind::Function ? static_cast<const HostObject*>(object()) : nullptr;
}

bool Value::is_constant() const {
  switch (kind_) {
    case Kind::Tensor:
    case Kind::View: return false;
    case Kind::Tuple: return std::ranges::all_of(items(), &Value::is_constant);
    case Kind::Range: return as<Range>()->has_constant_bounds();
    case Kind::Method: return as<Method>()->receiver.is_constant();
    default: return true;
  }
}

std::string Value::repr() const {
  switch (kind_) {
    case Kind::None: return "None";
    case Kind::Bool: return bits_ != 0 ? "True" : "False";
    case Kind::Integer: return to_string(bits_);
    case Kind::Real: return real_repr(real());
    case Kind::String: return "'" + string() + "'";
    case Kind::Type: return type().to_string();
    case Kind::Tensor: return tensor().type.to_string() + (tensor().type.is_tile() ? "" : "[]");
    case Kind::Tuple: return tuple_repr(*as<Tuple>());
    case Kind::Slice:
      return fmt::format("slice({}, {}, {})", as<Slice>()->start.repr(), as<Slice>()->stop.repr(),
                         as<Slice>()->step.repr());
    case Kind::Range:
      return fmt::format("range({}, {}, {})", as<Range>()->start.repr(), as<Range>()->stop.repr(),
                         as<Range>()->step.repr());
    case Kind::View:
      return fmt::format("{}<{}>", as<View>()->is_descriptor ? "tensor_descriptor" : "block_pointer",
                         as<View>()->block.to_string());
    case Kind::Builtin: return as<Builtin>()->display_name();
    case Kind::Module: return as<Module>()->path.empty() ? "tl" : "tl." + as<Module>()->path;
    case Kind::Method: return as<Method>()->function.repr();
    case Kind::Function:
    case Kind::Class:
    case Kind::Foreign: return host_object()->repr();
  }
  TILEC_UNREACHABLE();
}

std::string Value::str() const { return is(Kind::String) ? string() : repr(); }

std::string Value::describe() const {
  switch (kind_) {
    case Kind::Integer: return "the integer " + repr();
    case Kind::Real: return "the float " + repr();
    case Kind::String: return "the string " + repr();
    case Kind::Type: return "the type " + repr();
    case Kind::Tensor: return "a run-time " + tensor().type.to_string();
    case Kind::Tuple: return as<Tuple>()->owner.is_none() ? "the tuple " + repr() : repr();
    case Kind::View: return "a " + repr();
    case Kind::Builtin:
    case Kind::Method:
    case Kind::Function: return "the function " + repr();
    case Kind::Module: return "the module " + repr();
    default: return repr();
  }
}

const Value* Tuple::field(std::string_view name) const {
  const auto found = std::find(fields.begin(), fields.end(), name);
  return found == fields.end() ? nullptr : &items[found - fields.begin()];
}

std::string to_string(Integer number) { return fmt::format("{}", number); }

}  // namespace tilec::frontend
