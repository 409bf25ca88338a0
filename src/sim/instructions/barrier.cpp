// Named barriers, bar.warp.sync and fences.

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "sim/instructions/families.h"
#include "sim/machine/block.h"

namespace tilec::sim {
namespace {

enum class BarrierOp : uint8_t { Sync, Arrive, Count, All, Any };

/// The operands are the barrier, the thread count (0 for the whole block) and, for a reduction, the vote and the
/// result. The first immediate says whether it is `.aligned`.
bool is_aligned(const Instruction& instruction) { return instruction.immediates[0] != 0; }

void release_waiters(Block& block, NamedBarrier& barrier) {
  for (const int index : EachLane(barrier.waiting)) {
    Warp& warp = block.warps()[index];
    warp.knowledge().join(barrier.knowledge);
    warp.resume();
    const Instruction& instruction = block.program().code[warp.pc()];
    const auto op = static_cast<BarrierOp>(instruction.mode);
    if (op < BarrierOp::Count) continue;
    const bool holds = op == BarrierOp::All ? barrier.true_votes == barrier.votes : barrier.true_votes != 0;
    const uint32_t value = op == BarrierOp::Count ? barrier.true_votes : holds ? kAllLanes : 0;
    for (const int lane : EachLane(warp.live_lanes())) warp.set(instruction.operands[3], lane, value);
  }
  barrier.went_on = barrier.arrived & ~barrier.waiting;
  if (barrier.went_on != 0) barrier.last_arrivals = barrier.knowledge.ordered;
  barrier.last_warps = std::exchange(barrier.arrived, 0);
}

/// Whether, had the warps run in another order, this arrival could have counted towards the warp's last one.
bool may_be_early(Warp& warp, const NamedBarrier& barrier) {
  if (!has_lane(barrier.went_on, warp.index())) return false;
  for (const int other : EachLane(barrier.last_warps & ~lane_bit(warp.index()))) {
    const auto time = [&](const VectorClock& clock) {
      return std::max(clock[warp_agent(other, WarpAgent::AllLanes)], clock[thread_agent(other, 0)]);
    };
    if (time(warp.knowledge().ordered) < time(barrier.last_arrivals)) return true;
  }
  return false;
}

void check_arrival(Warp& warp, const Instruction& instruction, const NamedBarrier& barrier, uint64_t id, int warps) {
  const Program& program = warp.block().program();
  const auto fail = [&](FaultKind kind, std::string message) {
    return warp.fault(kind, std::move(message))
        .with_note(fmt::format("the first warp arrived at {}", program.describe(barrier.first_pc)));
  };
  if (warps != barrier.expected_warps) {
    throw fail(FaultKind::BarrierDivergence, fmt::format("barrier {} is given {} threads here and {} by another warp",
                                                         id, warps * kLanes, barrier.expected_warps * kLanes));
  }
  if (has_lane(barrier.arrived, warp.index())) {
    throw fail(FaultKind::BarrierDivergence, fmt::format("a warp arrives at barrier {} again before it completes", id));
  }
  if (may_be_early(warp, barrier)) {
    throw warp.fault(FaultKind::BarrierDivergence,
                     fmt::format("a warp arrives at barrier {} again, and nothing shows that it has completed", id));
  }
  const bool must_match =
      barrier.is_whole_block && is_aligned(instruction) && is_aligned(program.code[barrier.first_pc]);
  if (must_match && warp.pc() != barrier.first_pc) {
    throw fail(FaultKind::BarrierDivergence,
               "only some threads reach this barrier: others are waiting at a different one");
  }
}

void run_barrier(Warp& warp, const Instruction& instruction, Mask mask) {
  Block& block = warp.block();
  const uint64_t id = warp.uniform(instruction.operands[0], mask, "a barrier's number");
  const uint64_t threads = block.grid().launch.is_one_warp_of_many
                               ? kLanes
                               : warp.uniform(instruction.operands[1], mask, "a barrier's thread count");
  if (id >= block.barriers.size() || threads % kLanes != 0 || threads / kLanes > block.warps().size()) {
    throw warp.fault(
        FaultKind::InvalidOperand,
        fmt::format("barrier {} with {} threads is invalid: the numbers run to 15, and the count must be a "
                    "multiple of 32 that the block has",
                    id, threads));
  }
  if (threads == 0 && mask != warp.all_lanes()) {
    throw warp.fault(
        FaultKind::BarrierDivergence,
        fmt::format("only some threads reach this barrier: lanes {:#010x} have exited", warp.all_lanes() & ~mask));
  }

  NamedBarrier& barrier = block.barriers[id];
  const auto warps = static_cast<int>(threads != 0 ? threads / kLanes : block.warps().size());
  if (barrier.arrived == 0) {
    barrier.waiting = barrier.true_votes = barrier.votes = 0;
    barrier.expected_warps = warps;
    barrier.is_whole_block = threads == 0;
    barrier.first_pc = warp.pc();
    barrier.knowledge.clear();
  }
  check_arrival(warp, instruction, barrier, id, warps);
  barrier.arrived |= lane_bit(warp.index());
  warp.release(barrier.knowledge, mask);

  const auto op = static_cast<BarrierOp>(instruction.mode);
  if (op >= BarrierOp::Count) {
    barrier.true_votes += std::popcount(warp.lanes_where(instruction.operands[2]) & mask);
    barrier.votes += std::popcount(mask);
  }
  if (op != BarrierOp::Arrive) {
    barrier.waiting |= lane_bit(warp.index());
    warp.suspend();
  }
  if (std::popcount(barrier.arrived) == warps) release_waiters(block, barrier);
}

void run_warp_barrier(Warp& warp, const Instruction& /*instruction*/, Mask mask) {
  warp.publish(warp.knowledge().ordered, mask);
}

void decode_barrier(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  if (decoder.take("warp")) {
    decoder.expect("sync");
    decoder.source(Type::B32, Use::Decide);
    instruction.convergence = Convergence::Members;
    return decoder.emit(run_warp_barrier);
  }
  decoder.take("cta");
  instruction.immediates[0] = decoder.opcode() == "bar" || decoder.take("aligned") ? 1 : 0;
  instruction.convergence = Convergence::Warp;
  instruction.mode = decoder.take("red") ? 2 + decoder.expect_one_of({"popc", "and", "or"})
                                         : decoder.expect_one_of({"sync", "arrive"});
  const auto op = static_cast<BarrierOp>(instruction.mode);
  const Argument* result = op >= BarrierOp::Count ? &decoder.next_argument() : nullptr;
  decoder.source(Type::U32, Use::Decide);
  const bool has_count = op == BarrierOp::Arrive || decoder.arguments_left() > (result != nullptr ? 1 : 0);
  has_count ? decoder.source(Type::U32, Use::Decide) : decoder.add_constant(0, Type::U32);
  if (result != nullptr) {
    decoder.source(Type::Pred, Use::Decide);
    decoder.add(*result, decoder.expect_type({op == BarrierOp::Count ? Type::U32 : Type::Pred}), Use::Write);
  }
  decoder.emit(run_barrier);
}

void run_global_proxy_fence(Warp& warp, const Instruction& /*instruction*/, Mask /*mask*/) {
  warp.unfenced_loads.clear();
}

void run_shared_proxy_fence(Warp& warp, const Instruction& /*instruction*/, Mask mask) {
  Knowledge& knowledge = warp.knowledge();
  knowledge.fenced.join(knowledge.ordered);
  warp.publish(knowledge.fenced, mask);
}

void run_proxy_fence(Warp& warp, const Instruction& instruction, Mask mask) {
  run_global_proxy_fence(warp, instruction, mask);
  run_shared_proxy_fence(warp, instruction, mask);
}

/// Blocks order their accesses through the host's sequentially consistent atomics, so only a check for races cares.
void run_memory_fence(Warp& warp, const Instruction& /*instruction*/, Mask /*mask*/) {
  if (auto& races = warp.block().grid().global_races) races->note_fence();
}

void decode_fence(Decoder& decoder) {
  Handler handler = do_nothing;
  if (!decoder.take("proxy")) {
    handler = run_memory_fence;
    decoder.take_one_of({"sc", "mbarrier_init", "gl"});
    decoder.take_prefixed("sync_restrict::");
  } else if (decoder.take_one_of({"async", "async::generic"})) {
    decoder.require_capability(90);
    decoder.take_prefixed("sync_restrict::");
    const Space space = decoder.take_space();
    handler = space == Space::Generic  ? run_proxy_fence
              : space == Space::Global ? run_global_proxy_fence
                                       : run_shared_proxy_fence;
  } else if (decoder.expect_one_of({"alias", "tensormap::generic"}) == 1 && decoder.take("acquire")) {
    decoder.address(Space::Generic);
    decoder.immediate(128, 128);
  }
  decoder.take_ordering();
  decoder.emit(handler);
}

constexpr Opcode kOpcodes[] = {
    {"bar", decode_barrier}, {"barrier", decode_barrier}, {"fence", decode_fence}, {"membar", decode_fence}};

}  // namespace

std::span<const Opcode> barrier_opcodes() { return kOpcodes; }

}  // namespace tilec::sim
