#include <algorithm>

#include "analysis/assembly.h"
#include "gpu/schedule/errand.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;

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
  const int blocks =
      2 * plan.schedule.ring_bytes.largest <= plan.options.target.shared_bytes && plan.threads == 128 ? 2 : 1;
  const int threads = plan.threads + kProducers;
  const int each = kOfMultiprocessor / blocks / threads / 8 * 8;
  if (each > 255) return;
  producer.registers_at_start = each;
  producer.registers_of_others = (each * threads - ProducerSchedule::kRegisters * kProducers) / plan.threads / 8 * 8;
}

/// The assembler fits each wgmma into what a thread starts with, however many it is given later.
bool has_registers(const Plan& plan, const ProducerSchedule& producer) {
  const auto fits_at_start = [&](const auto& dot) {
    return !dot.second.is_asynchronous() ||
           dot.second.instruction().n / 2 + kRegistersBesideWgmma <= producer.registers_at_start;
  };
  return producer.registers_at_start == 0 ||
         (producer.registers_of_others >= likely_registers(plan) && std::ranges::all_of(plan.dots, fits_at_start));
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

void plan_producer_warp(Plan& plan) {
  ProducerSchedule producer;
  std::vector<const Op*> loops;
  std::vector<const Op*> goals;
  bool is_possible = true;
  ir::walk(plan.function.body(), [&](const Op& op) {
    is_possible &= op.kind != OpKind::Assert && op.kind != OpKind::Print && !analysis::sees_threads(op);
    if (op.kind == OpKind::Exit) goals.push_back(&op);
    const RingSchedule* ring = plan.schedule.ring_of(op);
    if (ring == nullptr) return;
    loops.push_back(&op);
    is_possible &= ring->slots > 2;  // With two, it measured slower than a refill by those that have just left.
    for (const Op* load : ring->loads) {
      const std::optional<TensorCopy>& copy = plan.copy_of(*load)->tensor;
      is_possible &= copy && copy->mode != TensorCopy::Mode::Rows;
      goals.push_back(load);
    }
  });
  std::optional<Errand> errand = is_possible && !loops.empty() ? errand_to(plan, goals) : std::nullopt;
  if (!errand) return;
  producer.loading = std::move(*errand);
  // It runs any distance ahead of the others.
  const auto is_ordered = [&](const Op* op) {
    return op->is(ir::ReadsGlobal) && plan.aliasing.is_ordered_within(*op, plan.function.body());
  };
  if (std::ranges::any_of(goals, is_ordered) || std::ranges::any_of(producer.loading.ops, is_ordered)) return;

  std::vector<const Op*>& firsts = producer.channel_loops;
  for (const Op* loop : loops) {
    RingSchedule& ring = plan.schedule.rings.at(loop);
    const auto is_alike = [&](const Op* other) { return have_alike_slots(plan, ring, plan.schedule.rings.at(other)); };
    // A loop inside another would need a slot while it holds one.
    for (const Op* outer = plan.uses.parent(*loop); outer != nullptr; outer = plan.uses.parent(*outer))
      is_possible &= plan.schedule.ring_of(*outer) == nullptr;
    ring.channel = std::ranges::find_if(firsts, is_alike) - firsts.begin();
    if (ring.channel == firsts.size()) firsts.push_back(loop);
  }
  deal_out_registers(plan, producer);
  if (!is_possible || !has_registers(plan, producer)) return;
  for (const Op* loop : loops) {
    RingSchedule& ring = plan.schedule.rings.at(loop);
    ring.refill = RingSchedule::Refill::ByProducer;
    ring.lead = ring.slots;
    plan.remark(*loop, "pipeline", "a warp of its own makes the loads");
  }
  plan.schedule.warps.barrier = thread::Warps::kComputing;
  plan.schedule.producer = std::move(producer);
}

}  // namespace tilec::gpu
