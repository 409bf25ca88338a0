#include <algorithm>
#include <unordered_set>

#include "gpu/schedule/plan.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;

/// The operations of `outer`'s body that the first fill of `ring` needs, if they are pure and use no carried value.
std::optional<std::vector<const Op*>> opening_of(const Plan& plan, const Op& outer, const Op& inner,
                                                 const RingSchedule& ring) {
  ir::Values pending(inner.operands.begin(), inner.operands.begin() + 3);
  const auto include = [&](const Op& op) { pending.insert(pending.end(), op.operands.begin(), op.operands.end()); };
  for (const size_t index : ring.producer_state)
    pending.insert(pending.end(), {inner.operands[3 + index], inner.regions[0].yielded()[index]});
  bool is_possible = true;
  for (const std::vector<const Op*>* ops : {&ring.loads, &ring.producer}) {
    for (const Op* op : *ops) {
      include(*op);
      is_possible &=
          op->regions.empty() && !(op->is(ir::ReadsGlobal) && plan.aliasing.is_ordered_within(*op, outer.regions[0]));
    }
  }
  std::unordered_set<const Op*> needed;
  while (is_possible && !pending.empty()) {
    const ir::Value value = pending.back();
    pending.pop_back();
    if (plan.uses.parent(value) != &outer || value == outer.regions[0].arguments[0]) continue;
    const Op* op = plan.function.definition(value);
    is_possible = op != nullptr && op->is(ir::Pure) && !op->is(ir::Costly);
    if (is_possible && needed.insert(op).second) include(*op);
  }
  if (!is_possible) return std::nullopt;
  std::vector<const Op*> opening;
  std::ranges::copy_if(outer.regions[0].ops, std::back_inserter(opening),
                       [&](const Op* op) { return needed.contains(op); });
  return opening;
}

void overlap(Plan& plan, const Op& outer) {
  const std::vector<Op*>& ops = outer.regions[0].ops;
  const auto is_loop = [](const Op* op) {
    return op->kind == OpKind::For || op->kind == OpKind::While || holds(*op, OpKind::For);
  };
  const auto inner = std::ranges::find_if(ops, is_loop);
  if (std::ranges::count_if(ops, is_loop) != 1 || holds(outer, OpKind::Exit) || holds(outer, OpKind::Assert)) return;
  const auto found = plan.schedule.rings.find(*inner);
  if (found == plan.schedule.rings.end() || !found->second.has_tensor_copies ||
      plan.schedule.ring_of(outer) != nullptr || !plan.schedule.loops.at(&outer).running.empty())
    return;
  RingSchedule& ring = found->second;
  if (ring.refill != RingSchedule::Refill::ByProducer) {
    std::optional<std::vector<const Op*>> opening = opening_of(plan, outer, **inner, ring);
    if (!opening) return;
    ring.outer = &outer;
    ring.opening = std::move(*opening);
    plan.schedule.loops.at(&outer).inner = *inner;
  }
  plan.remark(**inner, "pipeline", "its first loads start during the iteration before of the loop around it");

  // The last store of the tiles that only it takes.
  const auto store = std::find_if(ops.rbegin(), ops.rend(), [&](const Op* op) { return op->is(ir::WritesGlobal); });
  const auto copy = store != ops.rend() ? plan.copies.find(*store) : plan.copies.end();
  if (copy == plan.copies.end() || copy->second.tensor->mode != TensorCopy::Mode::Tiled) return;
  const ir::Value tile = transferred_tile(**store);
  copy->second.lingers = plan.uses.parent(tile) == &outer && plan.uses.only(tile) != nullptr;
  plan.schedule.loops.at(&outer).has_lingering_store = copy->second.lingers;
}

}  // namespace

void overlap_nested_loops(Plan& plan) {
  ir::walk(plan.function.body(), [&](const Op& op) {
    if (op.kind == OpKind::For) overlap(plan, op);
  });
}

}  // namespace tilec::gpu
