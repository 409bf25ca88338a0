#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/value.h"
#include "support/source.h"

namespace tilec::syntax {
struct Statement;
}

namespace tilec::frontend {

/// An object that belongs to a Host. The front end passes it around, and asks the Host about it.
class HostObject : public Object {
 public:
  virtual std::string repr() const = 0;
  /// Equal for two handles on one object, as `is` needs.
  virtual const void* identity() const { return this; }
};

/// Anything that the language has no model of: a Python module, a plain function, an enumeration's member.
class Foreign : public HostObject {
 public:
  static constexpr Kind kKind = Kind::Foreign;
};

/// A parsed `def`, and the text that its spans refer to.
struct Definition {
  SourceFilePtr file;
  const syntax::Statement* statement = nullptr;
};

/// A function written in the tile language. Names outside it resolve when a compile reaches them, and by object.
class JitFunction : public HostObject {
 public:
  static constexpr Kind kKind = Kind::Function;

  /// Parses on first use. The result lives as long as this object.
  virtual Definition definition() const = 0;
  /// Whether it is ordinary Python that a Host has left to the front end to run. Its numbers stay compile-time values.
  virtual bool is_plain() const { return false; }
  /// A variable of an enclosing function or of the module.
  virtual std::optional<Value> lookup(std::string_view name) const = 0;
  /// Some or all of the names that `lookup` knows, for advice on a misspelt one.
  virtual std::vector<std::string> visible_names() const { return {}; }
  /// The default that a parameter was given when the function was defined. Without one, the front end evaluates the
  /// default's expression.
  virtual std::optional<Value> default_of(std::string_view /*parameter*/) const { return std::nullopt; }
};

/// A named tuple's class or an aggregate's. Calling it makes a Tuple with these fields.
class Class : public HostObject {
 public:
  static constexpr Kind kKind = Kind::Class;

  std::string name;
  std::vector<std::string> fields;
  /// Whether each field is declared `tl.constexpr`. Empty for a named tuple.
  std::vector<bool> is_constexpr;

  bool is_aggregate() const { return !is_constexpr.empty(); }
  /// A method, a constructor (`__init__`) or a class variable, which may be a field's default.
  virtual std::optional<Value> member(std::string_view name) const = 0;
  /// Whether it is `other` or derives from it.
  virtual bool extends(const Class& other) const = 0;
  /// Whether an instance passes itself to this member.
  virtual bool is_method(std::string_view name) const = 0;
  /// The default of a field that the constructor is not given.
  virtual std::optional<Value> default_of(std::string_view field) const { return member(field); }
};

/// The compile in progress, for code that a Host runs with run-time values in hand.
class Compiler {
 public:
  Compiler() = default;
  Compiler(const Compiler&) = delete;
  Compiler& operator=(const Compiler&) = delete;
  virtual ~Compiler() = default;

  virtual std::optional<Value> attribute(const Value& object, std::string_view name) = 0;
  virtual Value call(const Value& callee, CallArguments arguments) = 0;
  /// Applies an operator by its name in Python's `operator` module, such as "add" or "getitem".
  virtual Value apply(std::string_view function, const Values& operands) = 0;
};

/// Everything outside the functions being compiled: Python itself, or a reader of `.py` files.
///
/// The front end evaluates numbers, strings, tuples and types itself, and comes here for the rest. A Host reports a
/// failure by throwing CompileError without a location; the front end adds the user's line and the chain of calls.
class Host {
 public:
  Host() = default;
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  virtual ~Host() = default;

  /// `object.name` for a compile-time value, or nothing if there is no such attribute.
  virtual std::optional<Value> attribute(const Value& object, std::string_view name) = 0;
  /// For advice on a misspelt one.
  virtual std::vector<std::string> attribute_names(const Value& /*object*/) { return {}; }
  /// Runs a Foreign callable, such as a `constexpr_function`.
  virtual Value call(Compiler& compiler, const Value& callee, const CallArguments& arguments) = 0;
  /// Runs a function of Python's `operator` or `builtins` module, such as "add", "getitem" or "format".
  virtual Value apply(std::string_view function, const Values& operands) = 0;
  /// Shows the output of `tl.static_print`.
  virtual void print(std::string_view text) = 0;
};

/// A member of the library by its path under `triton.language`, such as "load", "float32", "math" or
/// "extra.libdevice.tanh"; the empty path is the module itself. This is how a Host turns `tl.load` into a Value.
std::optional<Value> library_member(std::string_view path);

/// The public members of a module of the library.
std::vector<std::string> library_names(std::string_view module);

/// The inverse of `library_member`, for the library's functions, classes and modules.
std::optional<std::string> library_path(const Value& value);

/// Parses the text of one function, which may be indented and have decorators, and keeps the tree alive.
class ParsedFunction {
 public:
  /// Throws CompileError unless `file` starts with a `def`.
  explicit ParsedFunction(SourceFilePtr file);

  const Definition& definition() const { return definition_; }

 private:
  std::shared_ptr<const void> tree_;
  Definition definition_;
};

}  // namespace tilec::frontend
