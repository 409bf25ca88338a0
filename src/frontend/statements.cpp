#include <algorithm>

#include "frontend/error.h"
#include "frontend/evaluator.h"
#include "frontend/indexing.h"
#include "support/interrupt.h"

namespace tilec::frontend {
namespace {

using Node = syntax::ExpressionKind;
using syntax::StatementKind;

std::string_view keyword_of(StatementKind kind) {
  switch (kind) {
    case StatementKind::Global: return "global";
    case StatementKind::Nonlocal: return "nonlocal";
    case StatementKind::TypeAlias: return "type";
    case StatementKind::With: return "with";
    case StatementKind::Try: return "try";
    case StatementKind::Match: return "match";
    case StatementKind::Class: return "class";
    default: return "import";
  }
}

}  // namespace

/// Counts a statement, a call or an unrolled iteration, so that work that emits nothing has a limit too.
void Evaluator::count_step() {
  constexpr int64_t kStepsPerOperation = 4;
  poll_interrupt(steps_);
  if (++steps_ <= kMaxOperations * kStepsPerOperation && emit_.function().op_count() <= kMaxOperations) return;
  throw error("the kernel has more than {} operations once its loops are unrolled and its calls inlined",
              kMaxOperations)
      .with_help("use range instead of tl.static_range for long loops");
}

/// See Options::coverage.
void Evaluator::mark(const Statement& statement, const char* event) {
  if (!emit_.options().coverage || frame_->is_library) return;
  locate(statement.span);
  emit_.builder().op(ir::OpKind::Assume, {emit_.builder().boolean(true)}, {}, {.text = event});
}

void Evaluator::execute(syntax::Statements statements) {
  const Nested nested(*this);
  for (size_t index = 0; index < statements.size(); ++index) {
    const Value skipping = *frame_->skipping.value;
    if (frame_->has_exited || is_known(skipping, true)) return;
    if (skipping.is_tensor()) {
      const syntax::Statements rest = statements.subspan(index);
      unless(skipping, assigned_in(rest), [&] { execute(rest); });
      return;
    }
    frame_->span = statements[index]->span;
    count_step();
    mark(*statements[index], "reached");
    execute(*statements[index]);
  }
}

void Evaluator::execute(const Statement& statement) {
  switch (statement.kind) {
    case StatementKind::Pass: return;
    case StatementKind::Expression: {
      const Expression& expression = *statement.value;
      if (expression.is(Node::String) || expression.is(Node::Ellipsis) || execute_append(expression)) return;
      const Value unused = evaluate(expression);
      if (unused.is(Kind::View) && expression.is(Node::Call) && expression[0].text == "advance") {
        throw error("the result of tl.advance is not used").with_help("it returns a new block pointer: assign it");
      }
      return;
    }
    case StatementKind::Assign: {
      const Value value = evaluate(*statement.value);
      for (const Expression* target : statement.items) assign(*target, value, false);
      return;
    }
    case StatementKind::AugAssign: {
      if (statement.target->is(Node::Subscript)) {
        return assign_item(*statement.target, [&](const Value& object, const Value& index) {
          const Value left = subscript(object, index);
          const Value right = evaluate(*statement.value);
          locate(statement.span);
          return binary(statement.op, left, right);
        });
      }
      const Value left = evaluate(*statement.target);
      const Value right = evaluate(*statement.value);
      locate(statement.span);
      return assign(*statement.target, binary(statement.op, left, right), false);
    }
    case StatementKind::AnnAssign: return execute_annotated(statement);
    case StatementKind::Return: return execute_return(statement);
    case StatementKind::Break:
    case StatementKind::Continue:
      if (frame_->loop_depth == 0) throw error("this statement is outside any loop");
      return frame_->set_flags(Value::boolean(true), Value::boolean(statement.is(StatementKind::Break)),
                               Value::boolean(false));
    case StatementKind::Assert: {
      Values operands = evaluate_items(statement.items);
      locate(statement.span);
      call(*library_member(frame_->function.is_plain() ? "static_assert" : "device_assert"), {std::move(operands)});
      return;
    }
    case StatementKind::Raise: return execute_raise(statement);
    case StatementKind::Delete: {
      Names names;
      for (const Expression* target : statement.items) add_target_names(*target, names);
      for (const std::string_view name : names) frame_->variable(name) = {name, {}, "it was deleted"};
      return;
    }
    case StatementKind::If: return execute_if(statement);
    case StatementKind::For: return execute_for(statement);
    case StatementKind::While: return execute_while(statement);
    case StatementKind::Def:
      if (frame_->function.is_plain() && statement.decorators.empty()) {
        frame_->variable(statement.name).value = make_closure(statement);
        return;
      }
      throw error("a nested function cannot be defined in a kernel").with_help("define it outside, with @triton.jit");
    default: throw error("'{}' is not supported in a kernel", keyword_of(statement.kind));
  }
}

void Evaluator::execute_annotated(const Statement& statement) {
  const Expression& annotation = *statement.annotation;
  const bool is_constexpr =
      annotation.text.find("constexpr") != std::string_view::npos ||
      (annotation.is(Node::Name) && is_builtin(find_outside(annotation.text).value_or(Value()), "constexpr"));
  if (statement.value != nullptr) {
    assign(*statement.target, evaluate(*statement.value), is_constexpr);
  } else if (statement.target->is(Node::Name)) {
    frame_->variable(statement.target->text).is_constexpr = is_constexpr;
  }
}

void Evaluator::execute_return(const Statement& statement) {
  Value value = statement.value != nullptr ? evaluate(*statement.value) : Value();
  if (frame_->is_kernel) {
    locate(statement.span);
    if (&emit_.builder().block() != &emit_.function().body()) emit_.builder().op(ir::OpKind::Exit, {});
    frame_->has_exited = true;
    return;
  }
  frame_->result.value = std::move(value);
  const Value yes = Value::boolean(true);
  frame_->set_flags(yes, yes, yes);
}

void Evaluator::execute_raise(const Statement& statement) {
  std::string what = "an exception";
  if (!statement.items.empty()) {
    const Expression& raised = *statement.items[0];
    what = (raised.is(Node::Call) ? raised[0] : raised).text;
    if (raised.is(Node::Call) && raised.children.size() == 2) what += ": " + evaluate(raised[1]).str();
  }
  frame_->span = statement.span;
  throw error("the kernel raises {}", what)
      .with_note("'raise' takes effect when it is compiled; tl.device_assert checks at run time");
}

/// Runs `name.append(item)` or `name.extend(items)` in plain Python. Tuples never change, so the name gets a new one.
bool Evaluator::execute_append(const Expression& expression) {
  if (!frame_->function.is_plain() || !expression.is(Node::Call) || expression.children.size() != 2) return false;
  const Expression& method = expression[0];
  if (!method.is(Node::Attribute) || (method.text != "append" && method.text != "extend") || !method[0].is(Node::Name))
    return false;
  const Value argument = evaluate(expression[1]);
  const Value more = Value::tuple(method.text == "append" ? Values{argument} : iterate(host_, argument));
  assign(method[0], binary(Operator::Add, evaluate(method[0]), more), true);
  return true;
}

/// A plain assignment makes run-time values of numbers, inside tuples too.
Value Evaluator::decay(const Value& value) {
  if (value.is_number()) return emit_.to_tensor(value);
  const auto* tuple = value.as<Tuple>();
  if (tuple == nullptr || is_aggregate(value) || tuple->owner.is(Kind::Builtin)) return value;
  Values items;
  for (const Value& item : tuple->items) items.push_back(decay(item));
  return Value::instance(tuple->owner, std::move(items), tuple->fields);
}

void Evaluator::assign(const Expression& target, const Value& value, bool keeps_constants) {
  frame_->span = target.span;
  if (target.is(Node::Tuple) || target.is(Node::List)) return unpack(target, value, keeps_constants);
  if (target.is(Node::Subscript)) return assign_item(target, [&](const Value&, const Value&) { return value; });
  if (!target.is(Node::Name))
    throw error("an attribute cannot be assigned to")
        .with_help("build a new value, with tl.aggregate_replace for an aggregate");
  Variable& variable = frame_->variable(target.text);
  variable.dropped_on = 0;
  if (keeps_constants || variable.is_constexpr || value.is_tensor() || frame_->function.is_plain()) {
    variable.value = value;
  } else {
    locate(target.span);
    variable.value = decay(value);
  }
}

void Evaluator::assign_item(const Expression& target, const std::function<Value(const Value&, const Value&)>& change) {
  const auto changed = [&](const Value& object) -> Value {
    if (!object.is_tensor()) {
      throw error("an item of {} cannot be assigned to: only those of a tile can", object.describe())
          .with_help("build a new value");
    }
    const Value index = evaluate(target[1]);
    locate(target.span);
    const Value item = change(object, index);
    locate(target.span);
    return replace_in_tile(emit_, object.tensor(), index, item);
  };
  if (target[0].is(Node::Subscript))
    return assign_item(target[0],
                       [&](const Value& object, const Value& index) { return changed(subscript(object, index)); });
  assign(target[0], changed(evaluate(target[0])), false);
}

void Evaluator::unpack(const Expression& target, const Value& value, bool keeps_constants) {
  const syntax::Expressions targets = target.children;
  const Values items = iterate(host_, value);
  const bool has_rest = std::ranges::any_of(targets, [](const Expression* item) { return item->is(Node::Starred); });
  // Triton ignores items past the last target, and kernels rely on that.
  if (items.size() + (has_rest ? 1 : 0) < targets.size())
    throw error("cannot unpack {} values into {} names", items.size(), targets.size());
  auto next = items.begin();
  auto spare = static_cast<ptrdiff_t>(items.size() + 1 - targets.size());
  for (const Expression* item : targets) {
    if (!item->is(Node::Starred)) {
      assign(*item, *next++, keeps_constants);
      continue;
    }
    if (spare < 0) throw error("only one name can be starred");
    assign((*item)[0], Value::tuple({next, next + spare}), keeps_constants);
    next += std::exchange(spare, -1);
  }
}

}  // namespace tilec::frontend
