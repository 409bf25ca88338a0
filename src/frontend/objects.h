#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/value.h"

namespace tilec::frontend {

struct Slice : Object {
  static constexpr Kind kKind = Kind::Slice;

  Value start;
  Value stop;
  Value step;
};

/// `range`, `tl.range` or `tl.static_range`.
struct Range : Object {
  static constexpr Kind kKind = Kind::Range;

  Value start;
  Value stop;
  Value step;
  bool is_static = false;
  ir::Attributes attributes;  ///< For the For operation.

  bool has_constant_bounds() const { return start.is_integer() && stop.is_integer() && step.is_integer(); }
};

/// A block pointer or a tensor descriptor. Its members are ordinary values, so loops and branches treat it as a tuple.
struct View : Object {
  static constexpr Kind kKind = Kind::View;

  bool is_descriptor = false;
  Type block;  ///< Of the tile that it loads.
  ir::Padding padding = ir::Padding::Zero;
  bool rounds_to_tf32 = false;  ///< What it loads.
  /// The base, the extents, the strides and, for a block pointer, the offsets. Extents and strides are compile-time
  /// integers or int64, and offsets are int32 or int64.
  Values members;

  const Tensor& base() const { return members[0].tensor(); }
  std::span<const Value> extents() const { return list(0); }
  std::span<const Value> strides() const { return list(1); }
  std::span<const Value> offsets() const { return list(2); }

 private:
  std::span<const Value> list(size_t index) const {
    return std::span(members).subspan(1 + index * block.shape.size(), block.shape.size());
  }
};

class Call;

/// A function of the library that is written in C++.
struct BuiltinSpec {
  std::string_view path;
  /// Names separated by spaces. "name?" may be left out and is then None; "*name" collects the positional rest; a
  /// last "**" lets any other keyword through.
  std::string_view signature;
  Value (*function)(Call&);
  int detail = 0;  ///< Tells apart the builtins that share a function.
};

struct Builtin : Object {
  static constexpr Kind kKind = Kind::Builtin;

  explicit Builtin(BuiltinSpec spec);

  /// As users write it, such as "tl.load" or "len".
  std::string display_name() const;
  std::string parameter_list() const;

  BuiltinSpec spec;
  std::vector<std::string_view> parameters;
  std::vector<bool> is_optional;
  int rest = -1;  ///< The index of the parameter that collects, if any.
  bool takes_any_keyword = false;
};

/// Whether `value` is the builtin with this path.
bool is_builtin(const Value& value, std::string_view path);

struct Module : Object {
  static constexpr Kind kKind = Kind::Module;

  std::string path;
};

struct Method : Object {
  static constexpr Kind kKind = Kind::Method;

  Value receiver;
  Value function;
};

Value make_method(Value receiver, Value function);
Value make_slice(Value start, Value stop, Value step);
Value make_dictionary(std::vector<std::string> keys, Values items);
bool is_dictionary(const Value& value);
bool is_aggregate(const Value& value);
/// What `value.type` gives: a Type, a `tl.tuple_type` or a `tl.constexpr_type`.
Value type_of(const Value& value);
/// A tuple of compile-time integers.
Value integer_tuple(std::span<const int> numbers);

}  // namespace tilec::frontend
