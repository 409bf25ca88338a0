#include <algorithm>

#include "gpu/schedule/plan.h"
#include "gpu/schedule/programs.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

/// The part of a kernel that leads to some copies, which a lone warp must be able to run at any time.
class Slice {
 public:
  Slice(const Plan& plan, Errand& errand) : plan_(plan), errand_(errand) {
    ir::walk(plan.function.body(), [&](const Op& op) {
      is_possible_ &= op.kind != OpKind::Assert && op.kind != OpKind::Print;
      if (op.kind == OpKind::Exit) run(op);
    });
  }

  /// Adds what `op` takes, and the control flow that leads to it.
  void reach(const Op& op) {
    if (op.is(ir::ReadsGlobal | ir::WritesGlobal))
      is_possible_ &= !op.attributes.is_volatile && !plan_.aliasing.is_ordered_within(op, plan_.function.body());
    for (size_t i = 0; i < (op.kind == OpKind::For ? 3 : op.operands.size()); ++i) {
      if (!op.is(ir::WritesGlobal) || op.operands[i] != transferred_tile(op)) pending_.push_back(op.operands[i]);
    }
    if (const Op* parent = plan_.uses.parent(op)) run(*parent);
  }

  void run(const Op& op) {
    if (!errand_.ops.insert(&op).second) return;
    is_possible_ &= (op.is(ir::Pure) && op.regions.empty() && op.kind != OpKind::Libdevice) ||
                    op.kind == OpKind::Load || op.kind == OpKind::If || op.kind == OpKind::For ||
                    op.kind == OpKind::Exit;
    reach(op);
  }

  bool complete() {
    while (is_possible_ && !pending_.empty()) {
      const Value value = pending_.back();
      pending_.pop_back();
      if (!errand_.values.insert(value.id).second) continue;
      is_possible_ &= !plan_.function.type(value).is_tile() || plan_.residence[value.id] == Residence::Recomputed;
      const Op* op = plan_.function.definition(value);
      if (op == nullptr) op = plan_.uses.parent(value);
      if (op == nullptr) continue;
      run(*op);
      for (size_t i = 0; op->is(ir::Structured) && i < op->results.size(); ++i) {
        const analysis::Carried carried = analysis::carried(*op, i);
        if (carried.result != value && std::ranges::count(carried.arguments, value) == 0) continue;
        pending_.push_back(carried.result);
        pending_.insert(pending_.end(), carried.sources.begin(), carried.sources.end());
      }
    }
    return is_possible_;
  }

 private:
  const Plan& plan_;
  Errand& errand_;
  ir::Values pending_;
  bool is_possible_ = true;
};

bool have_alike_slots(const Plan& plan, const RingSchedule& one, const RingSchedule& other) {
  return one.slots == other.slots && std::ranges::equal(one.loads, other.loads, [&](const Op* a, const Op* b) {
           return bytes_of(plan.function.type(a->result())) == bytes_of(plan.function.type(b->result())) &&
                  plan.copy_of(*a)->form.alignment() == plan.copy_of(*b)->form.alignment();
         });
}

/// Threads that compute keep all but a few of the registers that they would have had with no producer.
void deal_out_registers(const Plan& plan, ProducerSchedule& producer) {
  constexpr int kOfMultiprocessor = 65536;
  constexpr int kProducers = 32 * ProducerSchedule::kWarps;
  const int blocks = 2 * plan.schedule.ring_bytes.largest <= plan.options.target.shared_bytes && plan.threads == 128 ? 2 : 1;
  const int threads = plan.threads + kProducers;
  const int each = kOfMultiprocessor / blocks / threads / 8 * 8;
  if (each > 255) return;
  producer.registers_at_start = each;
  producer.registers_of_others = (each * threads - ProducerSchedule::kRegisters * kProducers) / plan.threads / 8 * 8;
}

}  // namespace

int likely_registers(const Plan& plan) {
  constexpr int kBesideSums = 48;
  std::unordered_map<const Op*, int> bytes;
  int most = 0;
  for (const auto& [dot, layout] : plan.dots) {
    if (plan.function.defined_by(dot->operands[2], OpKind::Dot) == nullptr)
      most = std::max(most, bytes[plan.uses.parent(*dot)] += bytes_of(plan.function.type(dot->result())));
  }
  return most / 4 / plan.threads + kBesideSums;
}

bool plan_storing_warp(Plan& plan, const Op& store) {
  std::optional<ProducerSchedule>& producer = plan.schedule.producer;
  if (!producer || producer->store != nullptr || !plan.options.has(Optimisation::StoreWarp)) return false;
  Errand errand;
  Slice slice(plan, errand);
  slice.reach(store);
  if (!slice.complete()) return false;
  producer->store = &store;
  producer->storing = std::move(errand);
  return true;
}

void plan_producer_warp(Plan& plan) {
  ProducerSchedule producer;
  Slice slice(plan, producer.loading);
  std::vector<const Op*> loops;
  bool is_possible = true;
  ir::walk(plan.function.body(), [&](const Op& op) {
    const RingSchedule* ring = plan.schedule.ring_of(op);
    if (ring == nullptr) return;
    loops.push_back(&op);
    is_possible &= ring->slots > 1;
    for (const Op* load : ring->loads) {
      const std::optional<TensorCopy>& copy = plan.copy_of(*load)->tensor;
      is_possible &= copy && copy->mode != TensorCopy::Mode::Rows;
      slice.reach(*load);
    }
  });
  if (loops.empty() || !is_possible || !slice.complete()) return;

  std::vector<const Op*>& firsts = producer.channel_loops;
  for (const Op* loop : loops) {
    RingSchedule& ring = plan.schedule.rings.at(loop);
    // A loop inside another holds a slot of the outer one's meanwhile.
    const auto is_alike = [&](const Op* other) {
      return have_alike_slots(plan, ring, plan.schedule.rings.at(other));
    };
    for (const Op* outer = plan.uses.parent(*loop); outer != nullptr; outer = plan.uses.parent(*outer))
      is_possible &= plan.schedule.ring_of(*outer) == nullptr;
    ring.channel = std::ranges::find_if(firsts, is_alike) - firsts.begin();
    if (ring.channel == firsts.size()) firsts.push_back(loop);
  }
  deal_out_registers(plan, producer);
  if (!is_possible || (producer.registers_of_others != 0 && producer.registers_of_others < likely_registers(plan))) return;
  for (const Op* loop : loops) {
    RingSchedule& ring = plan.schedule.rings.at(loop);
    ring.refill = RingSchedule::Refill::ByProducer;
    ring.lead = ring.slots;
    plan.remark(*loop, "pipeline", "a warp of its own makes the loads");
  }
  producer.is_paired = getenv("X_PAIRS") && plan.options.has(Optimisation::Pairs) && loops.size() == 1;
  plan.schedule.warps.barrier = thread::Warps::kComputing;
  plan.schedule.producer = std::move(producer);
}

}  // namespace tilec::gpu
