#include <fmt/core.h>

#include "gpu/schedule/plan.h"

namespace tilec::gpu {
namespace {

std::string name_of(const Plan& plan, const ir::Op& op) {
  return fmt::format("{} on line {}", ir::info(op.kind).spelling, plan.function.location(op.location).source.span.line);
}

std::string print_ring(const Plan& plan, const RingSchedule& ring) {
  constexpr const char* kRefills[] = {"at the top of the next iteration", "after a barrier", "once every warp has left",
                                      "by the producer warp"};
  std::string text = fmt::format("  ring: {} slots, {} ahead, refilled {}\n", ring.slots, ring.lead,
                                 kRefills[static_cast<int>(ring.refill)]);
  text +=
      fmt::format("  producer: {} operations, {} carried values\n", ring.producer.size(), ring.producer_state.size());
  if (ring.outer != nullptr)
    text += fmt::format("  first filled during the iteration before of the {}\n", name_of(plan, *ring.outer));
  for (const ir::Op* load : ring.loads)
    text += fmt::format("  {}: by {}\n", name_of(plan, *load), plan.copy_of(*load)->tensor ? "TMA" : "cp.async");
  return text;
}

std::string print_loop(const Plan& plan, const ir::Op& op) {
  const LoopSchedule& loop = plan.schedule.loops.at(&op);
  std::string text = name_of(plan, op) + (loop.takes_turns ? ": warp groups take turns\n" : ":\n");
  if (const RingSchedule* ring = plan.schedule.ring_of(op)) text += print_ring(plan, *ring);
  for (const LoopSchedule::Running& running : loop.running)
    text += fmt::format("  {}: runs into the next iteration\n", name_of(plan, *running.dot));
  return text;
}

std::string print_dot(const Plan& plan, const ir::Op& op, const DotSchedule& dot) {
  const auto source = [&](int side) { return dot.is_in_place[side] ? "where it was loaded" : "staged"; };
  const auto place = plan.schedule.tensor_places.find(&op);
  const bool is_wgmma = place == plan.schedule.tensor_places.end();
  return fmt::format("{}: {}, A {}, B {}{}\n", name_of(plan, op),
                     is_wgmma ? "wgmma" : fmt::format("tcgen05 into column {}", place->second.sum),
                     dot.takes_a_from_registers ? (is_wgmma ? "in registers" : "in tensor memory") : source(0),
                     source(1), dot.chunk != 0 ? fmt::format(", {} of K at a time", dot.chunk) : "");
}

}  // namespace

std::string print_schedule(const Plan& plan) {
  const thread::Warps& warps = plan.schedule.warps;
  std::string text =
      fmt::format("warps {} to {}, barrier {}\n", warps.first, warps.first + warps.count - 1, warps.barrier);
  if (const std::optional<ProducerSchedule>& producer = plan.schedule.producer) {
    text += fmt::format("warp {} is the producer: {} operations, {} channels\n", warps.count,
                        producer->loading.ops.size(), producer->channel_loops.size());
  }
  ir::walk(plan.function.body(), [&](const ir::Op& op) {
    if (op.kind == ir::OpKind::For) text += print_loop(plan, op);
    if (const auto dot = plan.schedule.dots.find(&op); dot != plan.schedule.dots.end())
      text += print_dot(plan, op, dot->second);
  });
  return text;
}

}  // namespace tilec::gpu
