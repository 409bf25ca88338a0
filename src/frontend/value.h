#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "frontend/type.h"
#include "ir/function.h"

namespace tilec::frontend {

/// Compile-time integers. Python's are unbounded; arithmetic that leaves this range is an error.
__extension__ using Integer = __int128;

/// What a Value holds. Every kind from String on is a subclass of Object.
enum class Kind : uint8_t {
  None,
  Bool,
  Integer,
  Real,
  String,
  Type,
  Tensor,
  Tuple,
  Slice,
  Range,
  View,      ///< A block pointer or a tensor descriptor.
  Builtin,   ///< A function of the library that is written in C++.
  Module,    ///< A module of the library.
  Method,    ///< A callable with its first argument bound.
  Function,  ///< A jit function.
  Class,     ///< An aggregate or named tuple class.
  Foreign,   ///< An object that only the Host understands.
};

/// An immutable value that is too large to sit in a Value.
class Object {
 public:
  Object() = default;
  Object(const Object&) = default;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;
};

class HostObject;
class Value;
struct Tensor;
using Values = std::vector<Value>;

/// Whatever an expression in a kernel can evaluate to: a compile-time value, a run-time one, or a mix. Cheap to copy.
class Value {
 public:
  /// None.
  Value() = default;
  // Out of line, because inlining the reference counts into every use would bloat the front end.
  Value(const Value& other);
  Value(Value&& other) noexcept = default;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();
  // The conversions are implicit so that the library's functions can return what they compute.
  Value(Tensor tensor);  // NOLINT(google-explicit-constructor)
  Value(Type type);      // NOLINT(google-explicit-constructor)
  template <std::derived_from<Object> T>
  Value(std::shared_ptr<T> object) : kind_(T::kKind), object_(std::move(object)) {}  // NOLINT

  static Value boolean(bool truth) { return {Kind::Bool, truth ? 1 : 0}; }
  static Value integer(Integer number) { return {Kind::Integer, number}; }
  static Value real(double number);
  static Value string(std::string text);
  static Value tuple(Values items, std::vector<std::string> fields = {});
  static Value instance(Value owner, Values items, std::vector<std::string> fields);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_none() const { return is(Kind::None); }
  bool is_tensor() const { return is(Kind::Tensor); }
  /// As in Python, a bool counts as an integer.
  bool is_integer() const { return is(Kind::Bool) || is(Kind::Integer); }
  bool is_number() const { return is_integer() || is(Kind::Real); }
  /// Whether no part of it is a run-time value.
  bool is_constant() const;

  // Each of these needs the value to be of its kind; `real` takes any number.
  Integer integer() const { return bits_; }
  double real() const;
  const std::string& string() const;
  const Type& type() const;
  const Tensor& tensor() const;
  const Values& items() const;

  /// The object if it is a `T`, or null.
  template <class T>
  const T* as() const {
    return kind_ == T::kKind ? static_cast<const T*>(object_.get()) : nullptr;
  }
  /// The object of a Function, a Class or a Foreign, or null.
  const HostObject* host_object() const;
  const Object* object() const { return object_.get(); }

  /// What Python's `repr` and `str` give.
  std::string repr() const;
  std::string str() const;
  /// For diagnostics, such as "the integer 3" or "a run-time fp32[16]".
  std::string describe() const;

 private:
  Value(Kind kind, Integer bits, std::shared_ptr<const Object> object = {})
      : bits_(bits), kind_(kind), object_(std::move(object)) {}

  Integer bits_ = 0;
  Kind kind_ = Kind::None;
  std::shared_ptr<const Object> object_;
};

/// A run-time scalar or tile.
struct Tensor {
  ir::Value id;
  Type type;
};

/// A tuple, a list, a named tuple, a dictionary with string keys, or an instance of an aggregate.
struct Tuple : Object {
  static constexpr Kind kKind = Kind::Tuple;

  Values items;
  std::vector<std::string> fields;  ///< Empty, or a name for each item.
  Value owner;                      ///< None, the Class whose methods it has, or the builtin that makes its like.

  const Value* field(std::string_view name) const;
};

/// The arguments of a call.
struct CallArguments {
  Values positional;
  std::vector<std::pair<std::string, Value>> keywords;
};

std::string to_string(Integer number);

}  // namespace tilec::frontend
