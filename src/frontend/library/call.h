#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "frontend/emitter.h"
#include "frontend/error.h"
#include "frontend/objects.h"

namespace tilec::frontend {

class Evaluator;

/// One call of a builtin, with its arguments bound to its parameters. Each accessor takes a parameter's name, and
/// refuses an argument of the wrong kind in words that name the function and the parameter.
class Call {
 public:
  Call(Evaluator& evaluator, const Builtin& builtin, CallArguments arguments);

  std::string name() const { return builtin_.display_name(); }
  std::string_view path() const { return builtin_.spec.path; }
  template <class T>
  T detail() const {
    return static_cast<T>(builtin_.spec.detail);
  }

  /// None for an optional argument that was left out; a tuple for the rest.
  const Value& operator[](std::string_view parameter) const;
  bool has(std::string_view parameter) const { return !(*this)[parameter].is_none(); }
  /// The keyword arguments that match no parameter, for a signature that ends in "**".
  const std::vector<std::pair<std::string, Value>>& other_keywords() const { return other_keywords_; }

  /// A tensor or a compile-time number.
  const Value& operand(std::string_view parameter) const;
  Tensor tensor(std::string_view parameter) const { return emit.to_tensor(operand(parameter)); }
  /// A tensor of rank 1 or more.
  Tensor tile(std::string_view parameter) const;
  int integer(std::string_view parameter) const { return to_integer(parameter, (*this)[parameter]); }
  int integer(std::string_view parameter, int fallback) const { return has(parameter) ? integer(parameter) : fallback; }
  bool flag(std::string_view parameter, bool fallback = false) const;
  /// Empty if it was left out.
  std::string_view text(std::string_view parameter) const;
  /// The position of a string among `options`, or -1 if it is empty or was left out.
  int choice(std::string_view parameter, std::initializer_list<std::string_view> options) const;
  Type type(std::string_view parameter) const;
  /// The items of a tuple; a lone value is a list of one, and a tuple that holds only a tuple is that tuple.
  Values list(std::string_view parameter) const;
  std::vector<int> integers(std::string_view parameter) const;
  ir::Shape shape(std::string_view parameter) const;
  /// Wraps a negative axis, and refuses one outside the rank.
  int wrap_axis(int axis, int rank) const;

  /// "tl.load needs {expectation} for 'mask', got ...".
  CompileError bad_argument(std::string_view parameter, std::string_view expectation, const Value& value) const;
  CompileError bad_argument(std::string_view parameter, std::string_view expectation) const {
    return bad_argument(parameter, expectation, (*this)[parameter]);
  }

  Evaluator& evaluator;
  Emitter& emit;
  Host& host;

 private:
  int to_integer(std::string_view parameter, const Value& value) const;

  const Builtin& builtin_;
  Values values_;
  std::vector<std::pair<std::string, Value>> other_keywords_;
};

/// For the `detail` of a BuiltinSpec.
template <class Enum>
constexpr int detail(Enum value) {
  return static_cast<int>(value);
}

}  // namespace tilec::frontend
