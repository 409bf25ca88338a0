#include <algorithm>

#include "gpu/lower/ops.h"
#include "gpu/lower/ring.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Predicate;
using ir::Value;

bool holds(const Op& op, OpKind kind) {
  bool found = false;
  for (const ir::Block& region : op.regions) ir::walk(region, [&](const Op& inner) { found |= inner.kind == kind; });
  return found;
}

/// Waits for the running dots before a region that starts its own, since waits count groups along one path.
/// A program must not end with a copy under way either.
void settle_before(Context& context, const Op& op) {
  if (holds(op, OpKind::Exit)) context.await_all();
  if (holds(op, OpKind::Dot) && !context.running_dots.empty()) await_dot(context, context.running_dots.back().dot);
}

Operands concatenated(std::initializer_list<Operands> lists) {
  Operands all;
  for (const Operands& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

class ForLoop {
 public:
  ForLoop(Context& context, const Op& op)
      : context_(context), b_(context.b), op_(op), body_(op.regions[0]), carried_(context, op.results) {
    for (const Op* inner : body_.ops) {
      for (size_t i = 0; inner->kind == OpKind::Dot && i < op.results.size(); ++i) {
        if (body_.yielded()[i] == inner->result() && dot_running_across(context, op, i) != nullptr)
          running_.emplace_back(inner, i);
      }
    }
  }

  void lower() {
    if (context_.plan.pipelines.contains(&op_)) ring_.emplace(context_, op_, !running_.empty());
    carried_.assign({op_.operands.begin() + 3, op_.operands.end()});
    const Operand start = context_.scalar(op_.operands[0]);
    const Operand enter = b_.compare(Predicate::Lt, start, context_.scalar(op_.operands[1]));
    const Operand index = b_.copy(start);
    if (b_.is_non_negative(start)) b_.with_possible_bits(index, low_bits(thread::bit_count(index.width) - 1));
    const Operands variables = concatenated({{index}, carried_.variables(), ring_ ? ring_->variables() : Operands{}});
    b_.loop(
        enter, variables, [&] { lower_iteration(index, variables); }, !ring_ && !holds(op_, OpKind::Dot));

    if (!running_.empty()) await_dot(context_, running_.back().first);
    if (ring_) ring_->finish();
    carried_.bind(op_.results);
  }

 private:
  bool is_running(const Op* dot) const {
    return std::ranges::count(running_, dot, &std::pair<const Op*, size_t>::first) != 0;
  }

  void lower_iteration(Operand index, const Operands& variables) {
    context_.define_scalar(body_.arguments[0], index);
    carried_.bind({body_.arguments.begin() + 1, body_.arguments.end()});
    for (const auto& [dot, i] : running_) {
      context_.running_dots.push_back({dot});
      context_.carried_accumulators[dot] = carried_.tile(i);
      context_.define(body_.arguments[i + 1], carried_.tile(i), [this, dot = dot] { await_dot(context_, dot); });
    }
    if (ring_) ring_->begin_iteration();
    for (const Op* inner : body_.ops) {
      if (inner->kind != OpKind::Yield && !(ring_ && ring_->loads(*inner))) lower_op(context_, *inner);
    }
    b_.set_location(op_.location);
    finish_earlier_dots();

    const Operands next =
        concatenated({{b_.add(index, context_.scalar(op_.operands[2]))}, carried_.gather(body_.yielded())});
    const Operands ring_next = ring_ ? ring_->end_iteration() : Operands{};
    const Operand done = has_next_iteration(context_, op_, index).negated();
    b_.assign_all(variables, concatenated({next, ring_next}));
    b_.leave_if(done);
  }

  /// Leaves running only the dots that this iteration started and the next one expects, and yields them as they are.
  void finish_earlier_dots() {
    std::deque<Context::RunningDot>& dots = context_.running_dots;
    if (running_.empty()) return;
    // Scan back to the newest group that is not this iteration's own instance of a carried dot.
    std::vector<const Op*> kept;
    size_t count = dots.size();
    while (count > 0 && is_running(dots[count - 1].dot) && std::ranges::count(kept, dots[count - 1].dot) == 0)
      kept.push_back(dots[--count].dot);
    if (count > 0) await_oldest_dots(context_, count);
    for (const auto& [dot, i] : running_) {
      context_.define(dot->result(), carried_.tile(i));
      context_.define(body_.arguments[i + 1], carried_.tile(i));
    }
  }

  Context& context_;
  thread::Builder& b_;
  const Op& op_;
  const ir::Block& body_;
  CarriedValues carried_;
  std::vector<std::pair<const Op*, size_t>> running_;  ///< Dots that run into the next iteration, and what they yield.
  std::optional<Ring> ring_;
};

}  // namespace

CarriedValues::CarriedValues(Context& context, const ir::Values& results, Operands variables)
    : context_(context), results_(results), variables_(std::move(variables)), starts_{0} {
  for (const Value result : results) {
    starts_.push_back(starts_.back() + context.layout_of(result).register_count());
    while (variables_.size() < starts_.back())
      variables_.push_back(context.b.variable(thread::width_for(context.type(result).bits())));
  }
}

Tile CarriedValues::tile(size_t index) const {
  const std::span registers = std::span(variables_).subspan(starts_[index], starts_[index + 1] - starts_[index]);
  return {
      context_.layout_of(results_[index]), {registers.begin(), registers.end()}, context_.type(results_[index]).bits()};
}

Operands CarriedValues::gather(const ir::Values& values) const {
  Operands all;
  for (size_t i = 0; i < values.size(); ++i) {
    for (const Operand& one : context_.get(values[i], context_.layout_of(results_[i])).registers) all.push_back(one);
  }
  return all;
}

void CarriedValues::bind(const ir::Values& values) const {
  for (size_t i = 0; i < values.size(); ++i) context_.define(values[i], tile(i));
}

Operand has_next_iteration(Context& context, const Op& loop, Operand index) {
  thread::Builder& b = context.b;
  const Operand step = context.scalar(loop.operands[2]);
  const Operand stop = context.scalar(loop.operands[1]);
  if (step.is(1)) return b.compare(Predicate::Lt, index.plus(1), stop);
  return b.compare(Predicate::LtU, step, b.sub(stop, index));
}

void lower_if(Context& context, const Op& op) {
  settle_before(context, op);
  const Operand condition = context.scalar(op.operands[0]);
  const CarriedValues results(context, op.results);
  const auto side = [&](const ir::Block& block) {
    lower_block(context, block);
    results.assign(block.yielded());
  };
  context.b.branch(
      condition, [&] { side(op.regions[0]); }, [&] { side(op.regions[1]); });
  results.bind(op.results);
}

void lower_for(Context& context, const Op& op) {
  settle_before(context, op);
  ForLoop(context, op).lower();
}

void lower_while(Context& context, const Op& op) {
  settle_before(context, op);
  const CarriedValues carried(context, op.results);
  carried.assign(op.operands);
  context.b.loop(kTrue, carried.variables(), [&] {
    carried.bind(op.regions[0].arguments);
    lower_block(context, op.regions[0]);
    context.b.leave_if(context.scalar(op.regions[0].yielded()[0]).negated());
    carried.bind(op.regions[1].arguments);
    lower_block(context, op.regions[1]);
    carried.assign(op.regions[1].yielded());
  });
  carried.bind(op.results);
}

}  // namespace tilec::gpu
