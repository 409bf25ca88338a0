#include <algorithm>
#include <unordered_set>

#include "analysis/aliasing.h"
#include "analysis/index_map.h"
#include "analysis/uses.h"
#include "ir/im2col.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Predicate;
using ir::Value;

/// Prefetches some loads of one loop.
class Prefetcher {
 public:
  Prefetcher(ir::Function& function, const analysis::Uses& uses, Op& loop)
      : function_(function), uses_(uses), loop_(loop), body_(loop.regions[0]) {}

  /// Whether the operands of `load` come from the index, and from carried values like it, by cheap arithmetic.
  bool can_take(const Op& load) const {
    std::unordered_set<uint32_t> seen;
    for (ir::Values pending = load.operands; !pending.empty();) {
      const Value value = pending.back();
      pending.pop_back();
      if (uses_.parent(value) != &loop_ || !seen.insert(value.id).second) continue;
      if (const Op* op = function_.definition(value)) {
        const bool is_simple =
            op->is(ir::Elementwise) || op->operands.empty() || analysis::only_moves_elements(op->kind);
        if (!is_simple || !op->is(ir::Pure) || op->is(ir::Costly) || is_long_division(*op)) return false;
        pending.insert(pending.end(), op->operands.begin(), op->operands.end());
      } else if (value != body_.arguments[0]) {
        pending.push_back(body_.yielded()[carried_index(value)]);
      }
    }
    return true;
  }

  void take(ir::Builder& outside, const std::vector<Op*>& loads) {
    const Value index = body_.arguments[0];
    const Value stop = loop_.operands[1];
    const Value step = loop_.operands[2];
    ir::Block opening;
    ir::Builder inside(function_, opening);
    inside.set_location(loop_.location);

    Copier first(function_), same(function_), next(function_);
    first.substitute(index, loop_.operands[0]);
    for (size_t i = 1; i < body_.arguments.size(); ++i) first.substitute(body_.arguments[i], loop_.operands[i + 2]);
    const Value runs = outside.compare(Predicate::Lt, loop_.operands[0], stop);
    const Value goes_on = inside.compare(Predicate::LtU, step, inside.binary(OpKind::Sub, stop, index));
    // In the last iteration it stays where it is, so that it never wraps.
    next.substitute(index, inside.select(goes_on, inside.binary(OpKind::Add, index, step), index));

    std::vector<std::pair<Value, Value>> values;
    for (const Op* load : loads) {
      const Value initial = load_with(outside, *load, runs, [&](Value value) { return copy(outside, first, value); });
      values.emplace_back(
          initial, load_with(inside, *load, goes_on, [&](Value value) { return copy(inside, next, value, &same); }));
    }
    for (size_t i = 0; i < loads.size(); ++i) {
      const ir::Type type = function_.type(loads[i]->result());
      loop_.operands.push_back(values[i].first);
      body_.yielded().push_back(values[i].second);
      function_.add_result(&loop_, type);
      const Value carried = function_.add_argument(body_, type);
      ir::walk(body_, [&](Op& op) { std::ranges::replace(op.operands, loads[i]->result(), carried); });
      std::erase(body_.ops, loads[i]);
    }
    body_.ops.insert(body_.ops.begin(), opening.ops.begin(), opening.ops.end());
  }

 private:
  bool is_long_division(const Op& op) const {
    return ir::is_division(op.kind) && function_.type(op.result()).is_tile() &&
           !function_.constant_bits(op.operands[1]);
  }

  size_t carried_index(Value argument) const {
    return std::ranges::find(body_.arguments, argument) - body_.arguments.begin() - 1;
  }

  /// `value` in the iteration that `copier` stands for. With `previous`, carried values are what that one yields.
  Value copy(ir::Builder& b, Copier& copier, Value value, Copier* previous = nullptr) const {
    if (uses_.parent(value) != &loop_ || copier[value] != value) return copier[value];
    if (const Op* op = function_.definition(value)) {
      for (const Value operand : op->operands) copy(b, copier, operand, previous);
      b.block().ops.push_back(copier.copy(*op));
    } else if (previous != nullptr) {
      copier.substitute(value, copy(b, *previous, body_.yielded()[carried_index(value)]));
    }
    return copier[value];
  }

  template <class Copy>
  Value load_with(ir::Builder& b, const Op& load, Value condition, const Copy& copy_of) const {
    ir::Values operands;
    for (const Value operand : load.operands) operands.push_back(copy_of(operand));
    b.set_location(load.location);
    const ir::Type& type = function_.type(load.result());
    const Value everywhere = b.broadcast(condition, type.shape);
    if (operands.size() == 1) operands.push_back(everywhere);
    operands[1] = b.binary(OpKind::And, operands[1], everywhere);
    return b.value(OpKind::Load, std::move(operands), type, load.attributes);
  }

  ir::Function& function_;
  const analysis::Uses& uses_;
  Op& loop_;
  ir::Block& body_;
};

bool has_inner_loop(const Op& loop) { return holds(loop, OpKind::For) || holds(loop, OpKind::While); }

}  // namespace

void prefetch_loads(ir::Function& function, const std::function<bool(const Op&, const Op&)>& wants) {
  const analysis::Uses uses(function);
  const analysis::Aliasing aliasing(function);
  std::unordered_map<const Op*, std::vector<Op*>> chosen;
  ir::walk(function.body(), [&](Op& loop) {
    if (loop.kind != OpKind::For || has_inner_loop(loop) || holds(loop, OpKind::Exit) || holds(loop, OpKind::Assert))
      return;
    for (Op* op : loop.regions[0].ops) {
      // The copy engine would load a window whatever its mask, even for a trip that never comes.
      const bool is_free = op->kind == OpKind::Load && !op->attributes.is_volatile &&
                           ir::Im2col::of(function, *op) == nullptr &&
                           !aliasing.is_ordered_within(*op, loop.regions[0]);
      if (is_free && Prefetcher(function, uses, loop).can_take(*op) && wants(loop, *op)) chosen[&loop].push_back(op);
    }
  });
  if (chosen.empty()) return;
  rewrite_ops(function, [&](ir::Builder& builder, Op& op) {
    if (chosen.contains(&op)) Prefetcher(function, uses, op).take(builder, chosen[&op]);
    return true;
  });
}

void select_others(ir::Function& function, const std::function<bool(const Op&)>& wants) {
  rewrite_ops(function, [&](ir::Builder& b, const Op& op) {
    if (op.kind != OpKind::Load || op.operands.size() < 3 || function.constant_bits(op.operands[2]) == 0U || !wants(op))
      return true;
    const Value loaded = b.value(OpKind::Load, {op.operands[0], op.operands[1]}, b.type(op.result()), op.attributes);
    take_over(function, b.select(op.operands[1], loaded, op.operands[2]), op.result());
    return false;
  });
}

}  // namespace tilec::passes
