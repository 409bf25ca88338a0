#include "frontend/names.h"

#include <algorithm>

namespace tilec::frontend {
namespace {

using syntax::Expression;
using syntax::ExpressionKind;
using syntax::Statement;
using syntax::StatementKind;

bool mentions(const Expression* expression, std::string_view name) {
  if (expression == nullptr) return false;
  if (expression->is(ExpressionKind::Name)) return expression->text == name;
  return std::ranges::any_of(expression->children, [&](const Expression* child) { return mentions(child, name); });
}

/// Leaves out the statements inside it.
bool reads(const Statement& statement, std::string_view name) {
  if (statement.is(StatementKind::AugAssign) && mentions(statement.target, name)) return true;
  if (statement.is(StatementKind::Assert) && mentions(statement.items[0], name)) return true;
  const auto indexes = [&](const Expression* item) {
    return item->is(ExpressionKind::Subscript) && mentions(item, name);
  };
  return mentions(statement.value, name) ||
         (statement.is(StatementKind::Assign) && std::ranges::any_of(statement.items, indexes));
}

void add_indexed_name(const Expression& target, Names& names) {
  if (target.is(ExpressionKind::Tuple) || target.is(ExpressionKind::List)) {
    for (const Expression* item : target.children) add_indexed_name(*item, names);
  } else if (target.is(ExpressionKind::Subscript) && target[0].is(ExpressionKind::Name)) {
    names.push_back(target[0].text);
  } else if (target.is(ExpressionKind::Subscript)) {
    add_indexed_name(target[0], names);
  }
}

}  // namespace

void add_target_names(const Expression& target, Names& names) {
  if (target.is(ExpressionKind::Name)) {
    names.push_back(target.text);
  } else if (!target.is(ExpressionKind::Attribute) && !target.is(ExpressionKind::Subscript)) {
    for (const Expression* item : target.children) add_target_names(*item, names);
  }
}

void add_indexed_names(syntax::Statements statements, Names& names) {
  for (const Statement* statement : statements) {
    if (statement->is(StatementKind::Def)) continue;
    if (statement->target != nullptr) add_indexed_name(*statement->target, names);
    for (const Expression* item : statement->items) {
      if (statement->is(StatementKind::Assign)) add_indexed_name(*item, names);
    }
    add_indexed_names(statement->body, names);
    add_indexed_names(statement->otherwise, names);
  }
}

void add_assigned_names(const Expression& expression, Names& names) {
  if (expression.is(ExpressionKind::Named)) names.push_back(expression[0].text);
  for (const Expression* child : expression.children) {
    if (child != nullptr) add_assigned_names(*child, names);
  }
}

void add_assigned_names(syntax::Statements statements, Names& names) {
  for (const Statement* statement : statements) {
    if (statement->is(StatementKind::Def)) {
      names.push_back(statement->name);
      continue;
    }
    if (statement->target != nullptr && !statement->is(StatementKind::Case))
      add_target_names(*statement->target, names);
    if (statement->value != nullptr) add_assigned_names(*statement->value, names);
    for (const Expression* item : statement->items) {
      if (statement->is(StatementKind::Assign) || statement->is(StatementKind::Delete)) add_target_names(*item, names);
      add_assigned_names(*item, names);
    }
    add_assigned_names(statement->body, names);
    add_assigned_names(statement->otherwise, names);
  }
}

bool outlives_loop(const Statement& loop, syntax::Statements statements) {
  const std::string_view name = loop.target->text;
  // Of the statements above the loop, only the last can hold code that comes below it.
  auto first =
      std::ranges::upper_bound(statements, loop.span.line, {}, [](const Statement* s) { return s->span.line; });
  if (first != statements.begin()) --first;
  return std::any_of(first, statements.end(), [&](const Statement* statement) {
    if (statement->span.line > loop.span.line && reads(*statement, name)) return true;
    const bool rebinds = statement->is(StatementKind::For) && mentions(statement->target, name);
    return (!rebinds && outlives_loop(loop, statement->body)) || outlives_loop(loop, statement->otherwise);
  });
}

}  // namespace tilec::frontend
