#include "frontend/error.h"
#include "frontend/evaluator.h"

namespace tilec::frontend {
namespace {

using syntax::Statement;
using syntax::StatementKind;

/// A function defined inside another. It sees the variables as they were when it was defined.
class Closure final : public JitFunction {
 public:
  Closure(const Statement& definition, const JitFunction& outer)
      : file_(outer.definition().file), is_plain_(outer.is_plain()), definition_(definition) {
    // A lambda's one statement is not part of the tree, so it is kept here.
    if (definition.body.size() != 1) return;
    only_statement_ = *definition.body[0];
    definition_.body = {&only_pointer_, 1};
  }

  std::string repr() const override { return std::string(definition_.name); }
  Definition definition() const override { return {file_, &definition_}; }
  bool is_plain() const override { return is_plain_; }
  std::optional<Value> lookup(std::string_view name) const override {
    const auto found = captured.find(name);
    return found == captured.end() ? std::nullopt : std::optional(found->second);
  }

  std::unordered_map<std::string_view, Value> captured;

 private:
  SourceFilePtr file_;
  bool is_plain_;
  Statement definition_;
  Statement only_statement_;
  const Statement* only_pointer_ = &only_statement_;
};

void add_mentioned_names(const syntax::Expression* expression, Names& names) {
  if (expression == nullptr) return;
  if (expression->is(syntax::ExpressionKind::Name)) names.push_back(expression->text);
  for (const syntax::Expression* child : expression->children) add_mentioned_names(child, names);
}

void add_mentioned_names(syntax::Statements statements, Names& names) {
  for (const Statement* statement : statements) {
    add_mentioned_names(statement->value, names);
    for (const syntax::Expression* item : statement->items) add_mentioned_names(item, names);
    add_mentioned_names(statement->body, names);
    add_mentioned_names(statement->otherwise, names);
  }
}

}  // namespace

Value Evaluator::make_lambda(const Expression& expression) {
  const Statement body{.kind = StatementKind::Return, .span = expression.span, .value = expression.children[0]};
  const Statement* const first = &body;
  return make_closure({.kind = StatementKind::Def,
                       .span = expression.span,
                       .name = "<lambda>",
                       .items = expression.children.subspan(1),
                       .body = {&first, 1}});
}

Value Evaluator::make_closure(const Statement& definition) {
  Names names;
  add_mentioned_names(definition.body, names);
  for (const Expression* parameter : definition.items) std::erase(names, parameter->text);
  for (const Expression* parameter : definition.items) add_mentioned_names(parameter->children[1], names);

  auto closure = std::make_shared<Closure>(definition, frame_->function);
  for (const std::string_view name : names) {
    const auto local = frame_->variables.find(name);
    const bool is_local = local != frame_->variables.end() && local->second.value;
    if (const std::optional<Value> value = is_local ? local->second.value : find_outside(name))
      closure->captured.emplace(name, *value);
  }
  // A run-time value might not exist any more where the function is called.
  for (const auto& [name, value] : closure->captured) {
    if (!value.is_constant())
      throw error("{} uses the run-time variable '{}'", definition.name, name).with_help("pass it as an argument");
  }
  return closure;
}

}  // namespace tilec::frontend
