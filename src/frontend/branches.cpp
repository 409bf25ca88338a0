#include <algorithm>
#include <utility>

#include "frontend/error.h"
#include "frontend/evaluator.h"
#include "frontend/forms.h"

namespace tilec::frontend {

/// One side of a run-time branch, once it has been evaluated.
struct Evaluator::Path {
  ir::Block block;
  std::vector<Variable> variables;
  bool has_exited = false;
  bool has_returned = false;
  bool is_skipping = false;
  ir::Values yielded;
};

void Evaluator::in_region(ir::Block& block, const std::function<void()>& body) {
  ir::Builder& builder = emit_.builder();
  ir::Block& outer = builder.block();
  const ir::LocationId location = builder.location();
  const Span span = frame_->span;
  const size_t outer_hints = hints_.size();
  const uint32_t outer_values = builder.function().value_count();
  builder.set_block(block);
  body();
  for (; hints_.size() > outer_hints; hints_.pop_back()) {
    const Hint& hint = hints_.back();
    std::optional<Value>& value = hint.variable->value;
    if (hint.subject.id < outer_values && value && identical(*value, hint.hinted)) value = hint.original;
  }
  builder.set_block(outer);
  builder.set_location(location);
  frame_->span = span;
}

void Evaluator::attach_hint(const Value& original, const Value& hinted) {
  ir::Value subject = original.tensor().id;
  while (const ir::Op* hint = emit_.builder().function().defined_by(subject, ir::OpKind::Hint))
    subject = hint->operands[0];
  for (auto& [name, variable] : frame_->variables) {
    if (!variable.value || variable.value->object() != original.object()) continue;
    hints_.push_back({&variable, original, hinted, subject});
    variable.value = hinted;
  }
}

Evaluator::Variables Evaluator::variables_named(Names names) {
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  Variables variables;
  for (const std::string_view name : names) variables.push_back(&frame_->variable(name));
  return variables;
}

Evaluator::Variables Evaluator::assigned_in(syntax::Statements first, syntax::Statements second) {
  Names names;
  add_assigned_names(first, names);
  add_assigned_names(second, names);
  add_indexed_names(first, names);
  add_indexed_names(second, names);
  return variables_named(std::move(names));
}

void Evaluator::execute_if(const Statement& statement) {
  const Value test = evaluate(*statement.value);
  const auto skip = [&] {
    mark(statement, "skipped");
    execute(statement.otherwise);
  };
  if (!test.is_tensor()) return truth(host_, test) ? execute(statement.body) : skip();
  locate(statement.value->span);
  const Tensor condition = emit_.condition(test);
  locate(statement.span);
  branch(
      condition, assigned_in(statement.body, statement.otherwise), [&] { execute(statement.body); }, skip);
}

/// Runs `body` where a run-time flag says that the program has not left early.
void Evaluator::unless(const Value& flag, const Variables& variables, const std::function<void()>& body) {
  const Value no = Value::boolean(false);
  const Value yes = Value::boolean(true);
  branch(
      emit_.unary(Operator::Not, flag.tensor()), variables,
      [&] {
        frame_->set_flags(no, no, no);
        body();
      },
      [&] {
        frame_->skipping.value = yes;
        if (frame_->loop_depth == 0) frame_->set_flags(yes, yes, yes);
      });
}

/// The form of a variable after a branch, or the reason that it has none.
Evaluator::Variable Evaluator::merge(const Variable& variable, size_t index, const Path& first, const Path& second,
                                     uint32_t first_id) const {
  const bool is_result = &variable == &frame_->result;
  const bool is_flag = &variable == &frame_->skipping || &variable == &frame_->broke || &variable == &frame_->returned;
  // Nothing will read what the variable holds on this path.
  const auto is_idle = [&](const Path& path) {
    const bool is_set = path.variables[index].value.has_value();
    if (path.has_exited || is_flag) return path.has_exited;
    return is_result ? !is_set : path.has_returned || (path.is_skipping && !is_set);
  };
  const Variable& left = first.variables[index];
  const Variable& right = second.variables[index];
  if (is_idle(first) || is_idle(second)) {
    Variable live = is_idle(first) && !second.has_exited ? right : left;
    if (live.value) live.value = form_since(*live.value, first_id);
    return live;
  }
  const uint32_t line = frame_->span.line;
  if (!left.value && !right.value) return left.why_unset.empty() ? right : left;
  if (!left.value || !right.value) {
    const std::string& lost = (left.value ? right : left).why_unset;
    return {variable.name,
            {},
            lost.empty() ? fmt::format("only one side of the run-time branch on line {} sets it", line) : lost};
  }
  if (std::optional<Value> form = common_form(*left.value, *right.value))
    return {variable.name, std::move(form), {}, left.is_constexpr, std::max(left.dropped_on, right.dropped_on)};
  if (is_result) {
    throw error("a function must return one type, but this one returns {} or {}", left.value->describe(),
                right.value->describe());
  }
  // As in Triton, a name that held None stays None when only one side sets it.
  if (variable.value && variable.value->is_none() && left.value->is_none() != right.value->is_none())
    return {variable.name, Value(), {}, variable.is_constexpr, line};
  return {variable.name,
          {},
          fmt::format("the run-time branch on line {} leaves it {} on one side and {} on the other", line,
                      left.value->describe(), right.value->describe())};
}

void Evaluator::branch(const Tensor& condition, Variables variables, const std::function<void()>& if_true,
                       const std::function<void()>& if_false) {
  variables.insert(variables.end(), {&frame_->skipping, &frame_->broke, &frame_->returned, &frame_->result});
  const uint32_t first_id = emit_.function().value_count();
  Path paths[2];
  for (Path& path : paths) {
    for (const Variable* variable : variables) path.variables.push_back(*variable);
    in_region(path.block, &path == paths ? if_true : if_false);
    path.has_exited = std::exchange(frame_->has_exited, false);
    path.has_returned = is_known(*frame_->returned.value, true);
    path.is_skipping = is_known(*frame_->skipping.value, true);
    for (size_t index = 0; index < variables.size(); ++index) std::swap(path.variables[index], *variables[index]);
  }

  ir::Op* op = emit_.builder().op(ir::OpKind::If, {condition.id});
  for (size_t index = 0; index < variables.size(); ++index) {
    Variable merged = merge(*variables[index], index, paths[0], paths[1], first_id);
    if (merged.value) {
      const Value& form = *merged.value;
      for (Path& path : paths) {
        const std::optional<Value>& own = path.variables[index].value;
        in_region(path.block, [&] { supply(emit_, form, own, path.yielded); });
      }
      merged.value = fill(form, [&](const Type& type) { return emit_.function().add_result(op, type.lowered()); });
    }
    *variables[index] = std::move(merged);
  }
  for (Path& path : paths) {
    in_region(path.block, [&] { emit_.builder().yield(std::move(path.yielded)); });
    op->regions.push_back(std::move(path.block));
  }
  frame_->has_exited = paths[0].has_exited && paths[1].has_exited;
}

}  // namespace tilec::frontend
