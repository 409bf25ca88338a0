#include "gpu/schedule/fit.h"

#include <algorithm>

#include "gpu/schedule/programs.h"

namespace tilec::gpu {
namespace {

/// How many programs share a multiprocessor, if a thread has the 128 registers that a loop of dots is likely to take.
/// Beyond four, another is worth less than a deeper ring, unless the ring is deep already.
int resident_programs(const Plan& plan, int shared_bytes, int limit) {
  constexpr int kReserved = 1024;
  const Schedule::RingBytes& rings = plan.schedule.ring_bytes;
  const int most = rings.largest > 3 * rings.slot ? 8 : 4;
  return std::min((limit + kReserved) / (shared_bytes + kReserved), std::clamp(512 / plan.threads, 1, most));
}

int programs_by_registers(const Plan& plan) { return 65536 / likely_registers(plan) / plan.threads; }

}  // namespace

int choose_extra_slots(const std::function<Measured(int)>& measure) {
  const auto [plan, requested] = measure(0);
  const Schedule::RingBytes& rings = plan->schedule.ring_bytes;
  const int limit = plan->options.target.shared_bytes;
  const auto programs = [&, plan = plan](int bytes) { return resident_programs(*plan, bytes, limit); };
  if (plan->options.has(Optimisation::ResizeRings)) {
    // Authors often ask for one stage so that the kernel fits on every GPU.
    if (plan->options.num_stages == 1 && rings.slot == 0 && !loops_of_dots(plan->function).empty() &&
        measure(1).shared_bytes <= limit &&
        programs(measure(1).shared_bytes) >= std::min(programs(requested), programs_by_registers(*plan)))
      return 1;
    if (plan->options.is_alone && rings.slot > 0) {
      constexpr int kMostSlots = 8;
      const int more = std::min((limit - requested) / rings.slot, kMostSlots - rings.largest / rings.slot);
      if (more > 0 && measure(more).shared_bytes <= limit) return more;
    }
    // With one slot nothing overlaps, unless that makes room for a second program.
    if ((rings.largest > 2 * rings.slot || programs(requested) == 1) &&
        programs(requested - rings.largest + rings.expected) > programs(requested) &&
        programs(measure(-1).shared_bytes) > programs(requested))
      return -1;
    if (2 * requested > limit && rings.slot > 0 && rings.largest < 6 * rings.slot && requested + rings.slot <= limit &&
        measure(1).shared_bytes <= limit)
      return 1;
  }
  int extra_slots = 0;
  while (measure(extra_slots).shared_bytes > limit && !measure(extra_slots).plan->schedule.rings.empty()) --extra_slots;
  return extra_slots;
}

bool gains_from_producer(const Measured& alone) {
  const Plan& plan = *alone.plan;
  const Options& options = plan.options;
  const auto has_thread_copies = [](const auto& ring) { return ring.second.has_thread_copies; };
  if (!options.has(Optimisation::ProducerWarp) || !options.target.has_wgmma || options.max_registers != 0 ||
      plan.threads > 256 || plan.schedule.dots.empty() || plan.schedule.rings.empty() ||
      std::ranges::any_of(plan.schedule.rings, has_thread_copies))
    return false;
  bool is_asked_for = false;
  ir::walk(plan.function.body(), [&](const ir::Op& op) { is_asked_for |= op.attributes.has_roles; });
  const int programs =
      std::min(resident_programs(plan, alone.shared_bytes, options.target.shared_bytes), programs_by_registers(plan));
  return is_asked_for || programs * plan.threads <= 256;
}

bool is_hopeless(const ir::Function& source, const Measured& requested) {
  const Target& target = requested.plan->options.target;
  if (requested.shared_bytes <= target.shared_bytes) return false;
  bool has_descriptors = false;
  ir::walk(source.body(), [&](const ir::Op& op) { has_descriptors |= op.attributes.is_descriptor; });
  // Without a copy engine, Triton does not run a descriptor's loads ahead.
  const bool is_alike = target.has_copy_engine || !has_descriptors;
  return source.is_thread_level() ||
         (is_alike && requested.plan->schedule.ring_bytes.least_in_triton > target.shared_bytes);
}

bool surely_fits(const ir::Function& function, int num_warps, int num_stages, const Target& target) {
  // Beside the rings, tiles can pass through shared memory one at a time.
  int64_t largest = 0;
  int64_t operands = 0;
  int stages = std::max(num_stages, 1);
  ir::walk(function.body(), [&](const ir::Op& op) {
    stages = std::max(stages, op.attributes.num_stages);
    for (const ir::Value result : op.results) {
      const ir::Type& type = function.type(result);
      const int64_t bytes = type.size() * (type.pointer ? 1 : type.bytes());
      largest = std::max(largest, bytes);
      if (op.is(ir::ReadsGlobal)) operands += bytes;
    }
  });
  const bool has_dot = std::ranges::any_of(function.body().ops, [](const ir::Op* op) {
    return op->kind == ir::OpKind::Dot || ir::holds(*op, ir::OpKind::Dot);
  });
  const int limit = target.shared_bytes;
  return num_warps <= 32 && 2 * largest <= limit && (!has_dot || operands * stages <= limit);
}

}  // namespace tilec::gpu
