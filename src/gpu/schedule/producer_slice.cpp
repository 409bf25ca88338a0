#include "gpu/schedule/producer_slice.h"

#include <algorithm>

namespace tilec::gpu {

using ir::Op;
using ir::OpKind;

const char* ProducerSlice::obstacle_in(const Op& loop) {
  const char* obstacle = nullptr;
  ir::walk(loop.regions[0], [&](const Op& op) {
    if (op.kind == OpKind::Exit || op.kind == OpKind::Assert) obstacle = "the loop may end the program";
    if ((op.kind == OpKind::For || op.kind == OpKind::While) && holds(op, OpKind::Dot))
      obstacle = "an inner loop has a dot";
  });
  return obstacle;
}

const char* ProducerSlice::add(const Op& load) {
  if (load.attributes.is_volatile || plan_->aliasing.is_ordered_within(load, loop_->regions[0]))
    return kMustStayInOrder;
  ProducerSlice grown = *this;
  grown.loads_.insert(grown.loads_.begin(), &load);
  if (!grown.include_sources(load)) return "its address depends on a dot or on an effect in the loop";
  if (std::ranges::any_of(grown.loads_, [&](const Op* one) { return grown.needs(*one); })) {
    return "its address depends on a load of the iteration before";
  }
  *this = std::move(grown);
  return nullptr;
}

bool ProducerSlice::can_run_ahead(const Op& op) const {
  if (op.kind == OpKind::Dot || op.kind == OpKind::ViewLoad || plan_->copy_of(op) != nullptr) return false;
  if (op.kind == OpKind::Load)
    return !op.attributes.is_volatile && !plan_->aliasing.is_ordered_within(op, loop_->regions[0]);
  return !op.regions.empty() || ir::effects_of(op) == 0;
}

bool ProducerSlice::include_sources(const Op& load) {
  ir::Values pending = load.operands;
  bool possible = true;
  const auto include = [&](const Op& op) {
    pending.insert(pending.end(), op.operands.begin(), op.operands.end());
    possible &= can_run_ahead(op);
  };
  while (possible && !pending.empty()) {
    const ir::Value value = pending.back();
    pending.pop_back();
    if (plan_->uses.parent(value) != loop_ || !values_.insert(value.id).second) continue;
    const Op* op = plan_->function.definition(value);
    if (op == nullptr) {
      for (const ir::Value source : analysis::sources_of(plan_->function, plan_->uses, value))
        pending.push_back(source);
    } else if (ops_.insert(op).second) {
      include(*op);
      for (const ir::Block& region : op->regions) ir::walk(region, include);
    }
  }
  return possible;
}

RingSchedule ProducerSlice::finish(int slots) const {
  const ir::Block& body = loop_->regions[0];
  RingSchedule ring{slots, loads_};
  std::ranges::copy_if(body.ops, std::back_inserter(ring.producer), [&](const Op* op) { return needs(*op); });
  for (size_t i = 0; i < loop_->results.size(); ++i) {
    if (values_.contains(body.arguments[i + 1].id)) ring.producer_state.push_back(i);
  }
  return ring;
}

}  // namespace tilec::gpu
