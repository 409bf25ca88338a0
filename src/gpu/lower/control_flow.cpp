#include "gpu/lower/ops.h"

namespace tilec::gpu {

using ir::Op;
using ir::OpKind;
using ir::Value;

void settle_before(Context& context, const Op& op) {
  if (holds(op, OpKind::Exit)) context.await_all();
  if (holds(op, OpKind::Dot) && !context.running_dots.empty()) await_dot(context, context.running_dots.back().dot);
}

Operand kept_possible(Context& context, const Op& op, Operand condition) {
  if (!context.target.has_wgmma || context.schedule.dots.empty() || !holds(op, OpKind::Dot)) return condition;
  if (condition == kTrue && op.kind != OpKind::If) return condition;
  thread::Builder& b = context.b;
  return b.bit_xor(condition,
                   b.pure("setp.lt.s32", Width::Pred, {b.pure("mov.u32 $0, %nctaid.x", Width::B32, {}), i32(0)}));
}

CarriedValues::CarriedValues(Context& context, const ir::Values& results, Operands variables)
    : context_(context), results_(results), variables_(std::move(variables)), starts_{0} {
  for (const Value result : results) {
    starts_.push_back(starts_.back() + distinct(result).register_count());
    while (variables_.size() < starts_.back())
      variables_.push_back(context.b.variable(thread::width_for(context.type(result).bits())));
  }
}

Layout CarriedValues::distinct(Value result) const {
  return context_.layout_of(result).without_registers(context_.plan.facts[result].constant_bits());
}

Tile CarriedValues::tile(size_t index) const {
  const Value result = results_[index];
  const std::span registers = std::span(variables_).subspan(starts_[index], starts_[index + 1] - starts_[index]);
  const Tile held{distinct(result), {registers.begin(), registers.end()}, context_.type(result).bits()};
  return held.arranged(context_.layout_of(result));
}

Operands CarriedValues::gather(const ir::Values& values) const {
  Operands all;
  for (size_t i = 0; i < values.size(); ++i) {
    for (const Operand& one : context_.get(values[i], distinct(results_[i])).registers) all.push_back(one);
  }
  return all;
}

void CarriedValues::bind(const ir::Values& values) const {
  for (size_t i = 0; i < values.size(); ++i) context_.define(values[i], tile(i));
}

void lower_if(Context& context, const Op& op) {
  settle_before(context, op);
  const Operand condition = kept_possible(context, op, context.scalar(op.operands[0]));
  const CarriedValues results(context, op.results);
  const auto side = [&](const ir::Block& block) {
    lower_block(context, block);
    results.assign(block.yielded());
  };
  context.b.branch(
      condition, [&] { side(op.regions[0]); }, [&] { side(op.regions[1]); });
  results.bind(op.results);
}

void lower_while(Context& context, const Op& op) {
  settle_before(context, op);
  const CarriedValues carried(context, op.results);
  carried.assign(op.operands);
  context.b.loop(kTrue, carried.variables(), [&] {
    carried.bind(op.regions[0].arguments);
    lower_block(context, op.regions[0]);
    context.b.leave_if(kept_possible(context, op, context.scalar(op.regions[0].yielded()[0])).negated());
    carried.bind(op.regions[1].arguments);
    lower_block(context, op.regions[1]);
    context.disown_moving_pointers(op);
    carried.assign(op.regions[1].yielded());
  });
  carried.bind(op.results);
}

}  // namespace tilec::gpu
