#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "frontend/emitter.h"
#include "frontend/host.h"
#include "frontend/names.h"
#include "frontend/objects.h"
#include "syntax/tree.h"

namespace tilec::frontend {

/// Runs a kernel's syntax tree: compile-time values are computed, and run-time ones leave IR behind.
class Evaluator final : public Compiler {
 public:
  Evaluator(Host& host, const Options& options, ir::Function& function) : host_(host), emit_(function, options) {}

  Host& host() const { return host_; }
  Emitter& emit() { return emit_; }

  /// Runs a kernel, with one argument for each parameter.
  void run_kernel(const JitFunction& kernel, Values arguments);
  /// Evaluates an expression of plain Python, whose names `scope` resolves.
  Value evaluate_in(const JitFunction& scope, const syntax::Expression& expression);
  /// Runs a statement of plain Python likewise, and gives the value that it leaves in `name`.
  Value execute_in(const JitFunction& scope, const syntax::Statement& statement, std::string_view name);

  Value call(const Value& callee, CallArguments arguments) override;
  std::optional<Value> attribute(const Value& object, std::string_view name) override;
  Value apply(std::string_view function, const Values& operands) override;

  Value binary(Operator op, const Value& left, const Value& right);
  Value unary(Operator op, const Value& operand);
  Value subscript(const Value& object, const Value& index);

  /// Sends the operations that `body` emits to `block`.
  void in_region(ir::Block& block, const std::function<void()>& body);
  /// Gives the variables that hold the tensor `original` the value `hinted` instead. If it comes from outside the
  /// current region, that lasts only to the region's end.
  void attach_hint(const Value& original, const Value& hinted);

 private:
  using Expression = syntax::Expression;
  using Statement = syntax::Statement;

  struct Variable {
    std::string_view name;
    std::optional<Value> value;
    std::string why_unset;      ///< If it was set and has been lost, as after a loop.
    bool is_constexpr = false;  ///< Declared so without a value, as in `x: tl.constexpr`.
    uint32_t dropped_on = 0;    ///< The line of a run-time branch that set it, and after which it was None again.
  };
  using Variables = std::vector<Variable*>;

  /// One inlined call. Leaving early is tracked in variables, which branches merge like any other: each flag is a
  /// compile-time bool where that is known, and a run-time one otherwise.
  struct Frame {
    Frame(const JitFunction& function, ir::LocationId caller);

    const JitFunction& function;
    Definition definition;
    ir::LocationId caller;
    bool is_kernel = false;
    bool is_library = false;  ///< Its errors and operations are reported at the user's call.
    Span span;                ///< What is being evaluated.
    std::unordered_map<std::string_view, Variable> variables;
    Variable skipping{{}, Value::boolean(false)};  ///< After a `continue`, `break` or `return`.
    Variable broke{{}, Value::boolean(false)};     ///< After a `break` or `return`.
    Variable returned{{}, Value::boolean(false)};
    Variable result;
    bool has_exited = false;  ///< The kernel has returned on this path, which therefore joins no other.
    int loop_depth = 0;

    Variable& variable(std::string_view name);
    void set_flags(const Value& skip, const Value& leave_loop, const Value& leave_function);
  };

  struct Hint {
    Variable* variable;
    Value original;
    Value hinted;
    ir::Value subject;  ///< Behind any earlier hints.
  };

  /// Bounds the depth of the evaluator's own recursion for as long as it lives.
  class Nested {
   public:
    explicit Nested(Evaluator& evaluator);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --depth_; }

   private:
    int& depth_;
  };

  struct Path;
  class Loop;

  // expressions.cpp
  void locate(Span span);
  void mark(const Statement& statement, const char* event);
  Value evaluate(const Expression& expression);
  Value evaluate_compound(const Expression& expression);
  Value evaluate_operation(const Expression& expression);
  Value read(std::string_view name);
  std::optional<Value> find_outside(std::string_view name) const;
  Values evaluate_items(syntax::Expressions items);
  Value evaluate_dictionary(const Expression& expression);
  Value evaluate_attribute(const Expression& expression);
  Value evaluate_logical(const Expression& expression);
  Value evaluate_comparisons(const Expression& expression);
  Value evaluate_conditional(const Expression& expression);
  Value evaluate_fstring(const Expression& expression);
  /// The text of one field of an f-string.
  std::string formatted(const Expression& field, Value value);
  std::string advice_on(const Value& object, std::string_view attribute) const;
  void comprehend(const Expression& expression, size_t clause, Values& results);

  // debugging.cpp
  Value evaluate_breakpoint();
  Values evaluate_fstring_parts(const Expression& expression);
  Value print(CallArguments arguments, const std::vector<size_t>& fstrings);

  // closures.cpp
  Value make_lambda(const Expression& expression);
  Value make_closure(const Statement& definition);

  // operators.cpp
  Value contains(const Value& container, const Value& item);
  std::optional<Value> special_method(const Value& object, std::string_view prefix, std::string_view name);

  // attributes.cpp
  std::optional<Value> tuple_attribute(const Value& object, std::string_view name);
  std::optional<Value> view_attribute(const Value& object, std::string_view name);

  // calls.cpp
  Value evaluate_call(const Expression& expression);
  Value call_function(const JitFunction& function, CallArguments arguments);
  Values bind(Frame& frame, CallArguments arguments);
  Value run(Frame& frame, const Values& arguments);
  Value in_scope(const JitFunction& scope, const std::function<Value()>& action);
  void explain(CompileError& failure, const Frame& frame, const Frame* caller, const Values& arguments) const;
  Value construct(const Value& type, CallArguments arguments);

  // statements.cpp
  void count_step();
  void execute(syntax::Statements statements);
  void execute(const Statement& statement);
  void execute_annotated(const Statement& statement);
  void execute_return(const Statement& statement);
  void execute_raise(const Statement& statement);
  bool execute_append(const Expression& expression);
  void assign(const Expression& target, const Value& value, bool keeps_constants);
  /// Rebinds the name that `target` indexes, with `change(object, index)` in the place of that item.
  void assign_item(const Expression& target, const std::function<Value(const Value&, const Value&)>& change);
  void unpack(const Expression& target, const Value& value, bool keeps_constants);
  Value decay(const Value& value);

  // branches.cpp
  Variables variables_named(Names names);
  Variables assigned_in(syntax::Statements first, syntax::Statements second = {});
  void execute_if(const Statement& statement);
  void unless(const Value& flag, const Variables& variables, const std::function<void()>& body);
  void branch(const Tensor& condition, Variables variables, const std::function<void()>& if_true,
              const std::function<void()>& if_false);
  Variable merge(const Variable& variable, size_t index, const Path& first, const Path& second,
                 uint32_t first_id) const;

  // loops.cpp
  void execute_for(const Statement& statement);
  void execute_while(const Statement& statement);
  void unroll(const Statement& statement, const std::function<bool()>& advance);
  void emit_for(const Statement& statement, const Range& range);
  void finish_loop(const Statement& statement);

  Host& host_;
  Emitter emit_;
  Frame* frame_ = nullptr;
  std::vector<Hint> hints_;
  int depth_ = 0;
  int call_depth_ = 0;
  int64_t steps_ = 0;
};

/// Whether a flag is known at compile time to have this value.
inline bool is_known(const Value& flag, bool truth) { return !flag.is_tensor() && (flag.integer() != 0) == truth; }

}  // namespace tilec::frontend
