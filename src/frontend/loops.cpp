#include <algorithm>
#include <utility>

#include "frontend/error.h"
#include "frontend/evaluator.h"
#include "frontend/forms.h"

namespace tilec::frontend {

using ir::OpKind;

namespace {

/// Whether a step is made of numbers that are not negative, by operations that would keep it so with unlimited bits.
bool is_upward(const ir::Function& function, ir::Value step, int depth = 8) {
  const ir::Op* op = function.definition(step);
  if (op == nullptr) {
    const ir::Values& parameters = function.body().arguments;
    const auto found = std::ranges::find(parameters, step);
    return found != parameters.end() && function.parameters()[found - parameters.begin()].non_negative;
  }
  if (op->kind == OpKind::Constant) return function.constant_int(step) >= 0;
  if (op->kind == OpKind::ProgramId || op->kind == OpKind::NumPrograms || op->kind == OpKind::ExtU) return true;
  constexpr OpKind kKeepers[] = {OpKind::Add, OpKind::Mul, OpKind::DivS, OpKind::MinS, OpKind::MaxS, OpKind::ExtS};
  return depth > 0 && std::ranges::count(kKeepers, op->kind) != 0 &&
         std::ranges::all_of(op->operands, [&](ir::Value operand) { return is_upward(function, operand, depth - 1); });
}

}  // namespace

/// A run-time loop under construction.
///
/// The body is evaluated once, with a block argument standing in for every tensor of each variable that it might
/// assign. Arguments that come through unchanged are then replaced by their initial values, so only what really changes
/// is carried. The body is evaluated again only if a compile-time number turns out to change.
class Evaluator::Loop {
 public:
  Loop(Evaluator& evaluator, const Statement& statement, Variables variables)
      : evaluator_(evaluator),
        frame_(*evaluator.frame_),
        emit_(evaluator.emit_),
        statement_(statement),
        variables_(std::move(variables)) {
    for (const Variable* variable : variables_) before_.push_back(*variable);
  }

  /// Evaluates the body. `prologue` runs at its top, and may add leading block arguments.
  void evaluate_body(const std::function<void(ir::Block&)>& prologue) {
    const Variable result = frame_.result;
    do {
      body_ = {};
      frame_.result = result;
      first_id_ = emit_.function().value_count();
      evaluate_once(prologue);
    } while (widen_initial_values());
    carry_variables();
    carry_exits(result);
  }

  bool may_break() const { return stop_.has_value(); }
  ir::Block& body() { return body_; }

  /// Carries a leading argument of the body that the loop operation will not supply by itself.
  void carry_counter(ir::Value initial, ir::Value next) {
    initial_.push_back(initial);
    next_.push_back(next);
    body_.arguments.push_back(body_.arguments[0]);
    body_.arguments.erase(body_.arguments.begin());
  }

  void emit_for(ir::Values bounds, const ir::Attributes& attributes) {
    bounds.insert(bounds.end(), initial_.begin(), initial_.end());
    finish(emit_.builder().op(OpKind::For, std::move(bounds), {}, attributes));
  }

  /// `test` gets the carried values, and sees the variables as they are at the top of an iteration.
  void emit_while(const std::function<Value(const ir::Values&)>& test) {
    ir::Block header;
    for (const ir::Value value : initial_) emit_.function().add_argument(header, emit_.function().type(value));
    evaluator_.in_region(header, [&] {
      publish(header.arguments);
      Variable proceed{{}, Value::boolean(false)};
      const auto run_test = [&] { proceed.value = test(header.arguments); };
      if (stop_) {
        const Tensor stopped{header.arguments[*stop_], Type::of(DType::Int1)};
        evaluator_.branch(emit_.unary(Operator::Not, stopped), {&proceed}, run_test, [] {});
      } else {
        run_test();
      }
      emit_.builder().yield({emit_.condition(*proceed.value).id});
    });
    ir::Op* op = emit_.builder().op(OpKind::While, initial_);
    op->regions.push_back(std::move(header));
    finish(op);
  }

 private:
  void evaluate_once(const std::function<void(ir::Block&)>& prologue) {
    const Value no = Value::boolean(false);
    frame_.set_flags(no, no, no);
    at_top_.clear();
    for (size_t index = 0; index < variables_.size(); ++index) {
      Variable& variable = *variables_[index] = before_[index];
      if (variable.value) {
        variable.value = fill(form_since(*variable.value, 0), [&](const Type& type) {
          ir::Block unplaced;
          return emit_.function().add_argument(unplaced, type.lowered());
        });
      }
      at_top_.push_back(variable.value);
    }
    evaluator_.in_region(body_, [&] {
      prologue(body_);
      ++frame_.loop_depth;
      evaluator_.execute(statement_.body);
      --frame_.loop_depth;
    });
    if (std::exchange(frame_.has_exited, false) || is_known(*frame_.returned.value, true)) {
      for (size_t index = 0; index < variables_.size(); ++index) variables_[index]->value = at_top_[index];
    }
  }

  Value form_of(size_t index) const {
    const Variable& variable = *variables_[index];
    if (!variable.value) throw error("this loop cannot carry '{}', because {}", variable.name, variable.why_unset);
    if (std::optional<Value> form = common_form(*at_top_[index], *variable.value)) return std::move(*form);
    throw error("'{}' is {} before this loop, but {} at the end of its body", variable.name,
                before_[index].value->describe(), variable.value->describe())
        .with_help(
            "a loop keeps each variable's type and shape: start with the final ones, as in tl.zeros(shape, dtype)");
  }

  /// Turns the initial numbers that change into tensors. Returns whether there were any.
  bool widen_initial_values() {
    bool has_widened = false;
    for (size_t index = 0; index < variables_.size(); ++index) {
      if (!at_top_[index]) continue;
      before_[index].value =
          map_leaves(form_of(index), *before_[index].value, [&](const Value& form, const Value& leaf) {
            if (!is_hole(form) || (leaf.is_tensor() && leaf.tensor().type == form.tensor().type)) return leaf;
            has_widened = true;
            return Value(emit_.convert(leaf, form.tensor().type));
          });
    }
    return has_widened;
  }

  void carry_variables() {
    for (size_t index = 0; index < variables_.size(); ++index) {
      Variable& variable = *variables_[index];
      if (!at_top_[index]) {
        if (variable.value)
          before_[index].why_unset = fmt::format("it is set only inside the loop on line {}", statement_.span.line);
        continue;
      }
      before_[index].dropped_on = variable.dropped_on;
      const Value form = form_of(index);
      const Value& initial = *before_[index].value;
      supply(emit_, form, initial, initial_);
      supply(emit_, form, at_top_[index], body_.arguments);
      evaluator_.in_region(body_, [&] { supply(emit_, form, variable.value, next_); });
      outputs_.emplace_back(&variable, map_leaves(form, initial, [&](const Value& leaf, const Value& first) {
        if (leaf.is_tensor() && !is_hole(leaf)) unchanged_.emplace(leaf.tensor().id.id, first.tensor().id);
        return is_hole(leaf) ? leaf : first;
      }));
    }
    for (size_t index = 0; index < variables_.size(); ++index) *variables_[index] = before_[index];
  }

  /// Carries out of the loop whether it was left early, and with what result. The body never reads these.
  void carry_exits(const Variable& result_before) {
    const Value no = Value::boolean(false);
    const auto carry = [&](Variable& variable, const Value& form, const std::optional<Value>& initial) {
      supply(emit_, form, initial, initial_);
      fill(form, [&](const Type& type) { return emit_.function().add_argument(body_, type.lowered()); });
      evaluator_.in_region(body_, [&] { supply(emit_, form, variable.value, next_); });
      outputs_.emplace_back(&variable, form);
    };
    const Value flag = Tensor{{}, Type::of(DType::Int1)};
    if (!is_known(*frame_.broke.value, false)) {
      stop_ = initial_.size();
      carry(frame_.broke, flag, no);
    }
    if (!is_known(*frame_.returned.value, false)) {
      carry(frame_.returned, flag, no);
      carry(frame_.result, form_since(*frame_.result.value, first_id_), std::nullopt);
    }
    frame_.result = result_before;
    frame_.set_flags(no, no, no);
  }

  /// Gives each carried variable its value among `ids`.
  void publish(const ir::Values& ids) {
    size_t next = 0;
    for (const auto& [variable, form] : outputs_)
      variable->value = fill(form, [&](const Type&) { return ids[next++]; });
  }

  void finish(ir::Op* op) {
    evaluator_.in_region(body_, [&] { emit_.builder().yield(next_); });
    if (!unchanged_.empty()) {
      ir::walk(body_, [&](ir::Op& inner) {
        for (ir::Value& operand : inner.operands) {
          if (const auto found = unchanged_.find(operand.id); found != unchanged_.end()) operand = found->second;
        }
      });
    }
    op->regions.push_back(std::move(body_));
    for (const ir::Value value : initial_) emit_.function().add_result(op, emit_.function().type(value));
    publish(op->results);
    evaluator_.finish_loop(statement_);
  }

  Evaluator& evaluator_;
  Frame& frame_;
  Emitter& emit_;
  const Statement& statement_;
  Variables variables_;
  std::vector<Variable> before_;
  std::vector<std::optional<Value>> at_top_;
  uint32_t first_id_ = 0;
  ir::Block body_;
  ir::Values initial_;
  ir::Values next_;
  std::optional<size_t> stop_;  ///< Which carried value says that the loop was left early.
  std::vector<std::pair<Variable*, Value>> outputs_;
  std::unordered_map<uint32_t, ir::Value> unchanged_;
};

/// Runs any `else` block. After that, only a `return` still has an effect.
void Evaluator::finish_loop(const Statement& statement) {
  const Value broke = *frame_->broke.value;
  const Value returned = *frame_->returned.value;
  frame_->set_flags(returned, returned, returned);
  if ((statement.otherwise.empty() && !emit_.options().coverage) || is_known(broke, true) || frame_->has_exited) return;
  const auto run_out = [&] {
    mark(statement, "skipped");
    execute(statement.otherwise);
  };
  if (!broke.is_tensor()) return run_out();
  const Value no = Value::boolean(false);
  branch(
      broke.tensor(), assigned_in(statement.otherwise), [] {},
      [&] {
        frame_->set_flags(no, no, no);
        run_out();
      });
}

/// Repeats the body for as long as `advance` says so.
void Evaluator::unroll(const Statement& statement, const std::function<bool()>& advance) {
  const auto iteration = [&] { execute(statement.body); };
  ++frame_->loop_depth;
  while (!frame_->has_exited && !is_known(*frame_->broke.value, true)) {
    const Value broke = *frame_->broke.value;
    frame_->skipping.value = broke;
    frame_->span = statement.span;
    count_step();
    if (!broke.is_tensor()) {
      if (!advance()) break;
      iteration();
      continue;
    }
    Names names;
    if (statement.target != nullptr) add_target_names(*statement.target, names);
    add_assigned_names(statement.body, names);
    add_indexed_names(statement.body, names);
    bool has_next = false;
    unless(broke, variables_named(std::move(names)), [&] {
      has_next = advance();
      if (has_next) iteration();
    });
    if (!has_next) break;
  }
  --frame_->loop_depth;
  finish_loop(statement);
}

void Evaluator::execute_for(const Statement& statement) {
  const Value iterable = evaluate(*statement.value);
  const auto* range = iterable.as<Range>();
  if (range != nullptr && !range->is_static && !frame_->function.is_plain()) {
    if (!statement.target->is(syntax::ExpressionKind::Name)) throw error("a loop over a range has one variable");
    Variable& variable = frame_->variable(statement.target->text);
    const std::optional<Value> shadowed = variable.value;
    emit_for(statement, *range);
    // Nothing below reads it, but an enclosing loop may be carrying it.
    if (!variable.value) variable.value = shadowed;
    return;
  }
  const Values items = iterate(host_, iterable);
  auto next = items.begin();
  unroll(statement, [&] {
    if (next == items.end()) return false;
    assign(*statement.target, *next++, true);
    return true;
  });
}

void Evaluator::emit_for(const Statement& statement, const Range& range) {
  locate(statement.span);
  const bool counts_down = range.step.is_integer() && range.step.integer() < 0;
  const Value stride = counts_down ? unary(Operator::Minus, range.step) : range.step;
  DType dtype = DType::Int1;
  for (const Value* bound : {&range.start, &range.stop, &stride})
    dtype = promote_integers(dtype, natural_type(*bound).dtype);
  const Type counter = Type::of(bit_width(dtype) < 32 || dtype == DType::Int32 ? DType::Int32 : DType::Int64);
  const Tensor start = emit_.convert(range.start, counter);
  const Tensor stop = emit_.convert(range.stop, counter);
  Tensor step = emit_.convert(stride, counter);
  Tensor low = counts_down ? stop : start;
  Tensor high = counts_down ? start : stop;
  ir::Builder& builder = emit_.builder();
  ir::Value is_down;  // Only if that is decided at run time.
  if (stride.is_tensor() && stride.tensor().type.is_signed() && !is_upward(emit_.function(), step.id)) {
    const ir::Value zero = builder.integer(counter.lowered(), 0);
    is_down = builder.compare(ir::Predicate::Lt, step.id, zero);
    step.id = builder.select(is_down, builder.binary(OpKind::Sub, zero, step.id), step.id);
    low.id = builder.select(is_down, stop.id, start.id);
    high.id = builder.select(is_down, start.id, stop.id);
  }

  // The variable is carried if it already exists with this type, or if something may read it afterwards.
  Variable& variable = frame_->variable(statement.target->text);
  Variables variables = assigned_in(statement.body);
  std::erase(variables, &variable);
  variables.push_back(&variable);
  if (!variable.value || !variable.value->is_tensor() || variable.value->tensor().type != Type::of(dtype)) {
    variable.value.reset();
    if (outlives_loop(statement, frame_->definition.statement->body)) variable.value = emit_.cast(start, dtype);
  }

  Loop loop(*this, statement, std::move(variables));
  loop.evaluate_body([&](ir::Block& body) {
    ir::Value index = emit_.function().add_argument(body, counter.lowered());
    if (counts_down || is_down) {
      const ir::Value mirrored = builder.binary(OpKind::Sub, start.id, builder.binary(OpKind::Sub, index, stop.id));
      index = counts_down ? mirrored : builder.select(is_down, mirrored, index);
    }
    variable.value = emit_.cast({index, counter}, dtype);
  });
  if (!loop.may_break()) return loop.emit_for({low.id, high.id, step.id}, range.attributes);

  // Stepping by no more than the distance left keeps the counter from wrapping.
  in_region(loop.body(), [&] {
    const ir::Value index = loop.body().arguments[0];
    const ir::Value left = builder.binary(OpKind::Sub, high.id, index);
    loop.carry_counter(low.id, builder.binary(OpKind::Add, index, builder.binary(OpKind::MinU, step.id, left)));
  });
  loop.emit_while([&](const ir::Values& carried) {
    return emit_.binary(Operator::Lt, Tensor{carried.back(), counter}, high);
  });
}

void Evaluator::execute_while(const Statement& statement) {
  if (frame_->function.is_plain()) return unroll(statement, [&] { return truth(host_, evaluate(*statement.value)); });
  Names assigned;
  add_assigned_names(*statement.value, assigned);
  if (!assigned.empty()) throw error("':=' is not supported in the condition of a while loop");
  locate(statement.span);
  Loop loop(*this, statement, assigned_in(statement.body));
  loop.evaluate_body([](ir::Block&) {});
  loop.emit_while([&](const ir::Values&) {
    const Value test = evaluate(*statement.value);
    locate(statement.value->span);
    return test.is_tensor() ? Value(emit_.condition(test)) : Value::boolean(truth(host_, test));
  });
}

}  // namespace tilec::frontend
