#include <algorithm>
#include <optional>
#include <utility>

#include "analysis/uses.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

/// Rewrites one carried tile of a loop.
class OffsetRewriter {
 public:
  OffsetRewriter(ir::Builder& outside, Op& loop, size_t index)
      : function_(outside.function()),
        outside_(outside),
        loop_(loop),
        index_(index),
        values_(analysis::carried(loop, index)),
        type_(function_.type(values_.result)),
        offset_type_(ir::Type::of(type_.pointer ? ir::Scalar::I64 : type_.scalar)) {}

  /// Returns the operations that must follow the loop.
  std::vector<Op*> run() {
    std::vector<const Op*> steps;
    if (!type_.is_tile() || type_.is_float() || type_.bits() < 32 || !find_steps(steps)) return {};

    Value offset;
    for (ir::Block& region : loop_.regions) {
      ir::Block opening;
      offset = function_.add_argument(opening, offset_type_);
      rebuild_tile(opening, offset, std::exchange(carried_slot(region.arguments), offset));
      region.ops.insert(region.ops.begin(), opening.ops.begin(), opening.ops.end());
    }
    ir::Block& body = loop_.regions.back();
    ir::Block closing;
    ir::Builder builder(function_, closing);
    for (const Op* step : steps) {
      builder.set_location(step->location);
      const Value amount =
          builder.resize_signed(uniform_scalar(builder, step->operands[amount_index(*step)]), offset_type_.scalar);
      offset = builder.binary(step->kind == OpKind::Sub ? OpKind::Sub : OpKind::Add, offset, amount);
    }
    body.ops.insert(body.ops.end() - 1, closing.ops.begin(), closing.ops.end());
    carried_slot(body.yielded()) = offset;
    carried_slot(loop_.operands) = outside_.integer(offset_type_, 0);

    const Value total = function_.add_result(&loop_, offset_type_);
    loop_.results.pop_back();
    loop_.results[index_] = total;
    ir::Block after;
    rebuild_tile(after, total, values_.result);
    return after.ops;
  }

 private:
  Value& carried_slot(ir::Values& values) const { return values[values.size() - loop_.results.size() + index_]; }

  size_t amount_index(const Op& step) const {
    return step.kind == OpKind::Add && is_uniform(function_, step.operands[0]) ? 0 : 1;
  }

  /// The additions that lead from the body's argument to what it yields.
  bool find_steps(std::vector<const Op*>& steps) const {
    for (Value value = values_.sources[1]; value != values_.arguments.back();) {
      const Op* op = function_.definition(value);
      if (op == nullptr || (op->kind != OpKind::AddPtr && op->kind != OpKind::Add && op->kind != OpKind::Sub))
        return false;
      if (!is_uniform(function_, op->operands[amount_index(*op)])) return false;
      steps.push_back(op);
      value = op->operands[1 - amount_index(*op)];
    }
    return true;
  }

  void rebuild_tile(ir::Block& block, Value offset, Value tile) {
    ir::Builder builder(function_, block);
    builder.set_location(loop_.location);
    const OpKind kind = type_.pointer ? OpKind::AddPtr : OpKind::Add;
    take_over(function_, builder.binary(kind, values_.sources[0], builder.broadcast(offset, type_.shape)), tile);
  }

  ir::Function& function_;
  ir::Builder& outside_;
  Op& loop_;
  size_t index_;
  analysis::Carried values_;
  ir::Type type_;
  ir::Type offset_type_;
};

/// Whether the tile is a few pointers that serve one access. Stepping those saves adding the offset at each use.
bool is_cheaper_as_it_is(const ir::Function& function, const analysis::Uses& uses, const Op& loop, size_t index,
                         int64_t few_elements) {
  const analysis::Carried values = analysis::carried(loop, index);
  const ir::Type& type = function.type(values.result);
  if (loop.kind != OpKind::For || loop.attributes.num_stages != 0 || !type.pointer || type.size() > few_elements)
    return false;
  const auto is_access = [](const analysis::Uses::Use& use) { return use.op->is(ir::ReadsGlobal | ir::WritesGlobal); };
  const std::vector<analysis::Uses::Use>& users = uses.of(values.arguments[0]);
  return users.size() == 2 && std::ranges::count_if(users, is_access) == 1 && uses.only(values.sources[1]) != nullptr &&
         !ir::holds(loop, OpKind::Dot);
}

}  // namespace

void carry_offsets(ir::Function& function, int64_t few_elements) {
  const analysis::Uses uses(function);
  rewrite_ops(function, [&](ir::Builder& builder, Op& op) {
    if (op.kind != OpKind::For && op.kind != OpKind::While) return true;
    std::vector<Op*> replacement = {&op};
    for (size_t i = 0; i < op.results.size(); ++i) {
      if (is_cheaper_as_it_is(function, uses, op, i, few_elements)) continue;
      for (Op* after : OffsetRewriter(builder, op, i).run()) replacement.push_back(after);
    }
    builder.block().ops.insert(builder.block().ops.end(), replacement.begin(), replacement.end());
    return false;
  });
}

}  // namespace tilec::passes
