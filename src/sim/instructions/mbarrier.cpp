// mbarrier operations. Asynchronous work signals a barrier as late as it can: only when a wait would otherwise fail.

#include "sim/instructions/mbarrier.h"

#include <fmt/core.h>

#include <cstring>

#include "sim/instructions/access.h"
#include "sim/instructions/families.h"

namespace tilec::sim {
namespace {

constexpr int64_t kLargestCount = (1 << 20) - 1;
constexpr uint32_t kObjectBytes = 8;

/// What the barrier's own bytes hold, so that overwriting them is noticed.
uint64_t image_of(const Mbarrier& barrier) {
  return 0xB000'0000'0000'0000 ^ (uint64_t{barrier.phase % 2} << 48) ^ (static_cast<uint64_t>(barrier.pending) << 24) ^
         static_cast<uint64_t>(barrier.pending_bytes & 0xFFFFFF);
}

[[noreturn]] void fail(Warp& warp, uint32_t address, std::string_view what) {
  throw warp.fault(FaultKind::InvalidOperand,
                   fmt::format("the mbarrier at {} {}", warp.block().shared().describe(address), what));
}

void check_idle(Warp& warp, const Mbarrier& barrier, uint32_t address) {
  if (!barrier.is_live || barrier.signals.empty()) return;
  throw warp
      .fault(FaultKind::MissingWait, fmt::format("the mbarrier at {} is reset while a copy may still signal it",
                                                 warp.block().shared().describe(address)))
      .with_note(fmt::format("the copy is at {}", warp.block().program().describe(barrier.signals.front().pc)));
}

void run_init(Warp& warp, const Instruction& instruction, Mask mask) {
  Block& block = warp.block();
  for (const int lane : EachLane(mask)) {
    const uint32_t address = locate_shared(warp, instruction.space, instruction.operands[0], lane);
    const auto count = static_cast<int64_t>(warp.get(instruction.operands[1], lane));
    if (count < 1 || count > kLargestCount) fail(warp, address, fmt::format("cannot expect {} arrivals", count));
    const auto next_agent = static_cast<Agent>(block.warps().size() * kAgentsPerWarp + block.mbarriers.size());
    Mbarrier& barrier = block.mbarriers.try_emplace(address, Mbarrier{.agent = next_agent}).first->second;
    check_idle(warp, barrier, address);
    barrier = {.is_live = true,
               .expected = static_cast<int>(count),
               .pending = static_cast<int>(count),
               .agent = barrier.agent,
               .loads_issued = barrier.loads_issued};
    const uint64_t image = image_of(barrier);
    block.shared().write(Accessor::of_lanes(warp, AccessKind::Write, lane_bit(lane)), address, kObjectBytes, &image);
  }
}

void run_invalidate(Warp& warp, const Instruction& instruction, Mask mask) {
  Block& block = warp.block();
  for (const int lane : EachLane(mask)) {
    const uint32_t address = locate_shared(warp, instruction.space, instruction.operands[0], lane);
    Mbarrier& barrier = use_mbarrier(warp, address, lane_bit(lane));
    check_idle(warp, barrier, address);
    block.shared().touch(Accessor::of_lanes(warp, AccessKind::Write, lane_bit(lane)), address, kObjectBytes);
    barrier.is_live = false;
  }
}

/// The operands are the state, the address, the count of arrivals and the bytes to expect. `mode` is 1 to drop out.
void run_arrive(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::vector<Operand>& operands = instruction.operands;
  for (Mask rest = mask; rest != 0;) {
    const uint32_t address = locate_shared(warp, instruction.space, operands[1], first_lane(rest));
    Mask lanes = 0;
    for (const int lane : EachLane(rest)) {
      lanes |= locate_shared(warp, instruction.space, operands[1], lane) == address ? lane_bit(lane) : 0;
    }
    rest &= ~lanes;
    Mbarrier& barrier = use_mbarrier(warp, address, lanes);
    if (instruction.releases) warp.release(barrier.arriving, lanes);
    for (const int lane : EachLane(lanes)) {
      const auto arrivals = static_cast<int>(std::min<uint64_t>(warp.get(operands[2], lane), kLargestCount + 1));
      const auto bytes = static_cast<int64_t>(warp.get(operands[3], lane));
      warp.set(operands[0], lane, barrier.phase);
      if (instruction.mode != 0) barrier.expected -= arrivals;
      update_mbarrier(warp, address, -arrivals, bytes);
    }
  }
}

/// expect_tx and complete_tx; the first immediate is the sign.
void run_transaction(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : EachLane(mask)) {
    const uint32_t address = locate_shared(warp, instruction.space, instruction.operands[0], lane);
    use_mbarrier(warp, address, lane_bit(lane));
    update_mbarrier(warp, address, 0,
                    instruction.immediates[0] * static_cast<int64_t>(warp.get(instruction.operands[1], lane)));
  }
}

/// Lets asynchronous work complete until the phase of this parity has, or none is left. Returns whether it has.
bool await_phase(Warp& warp, Mbarrier& barrier, uint32_t address, uint32_t parity) {
  while (barrier.phase % 2 == parity && !barrier.signals.empty()) {
    const Mbarrier::Signal signal = barrier.signals.front();
    barrier.signals.pop_front();
    barrier.arriving.ordered.raise(signal.agent, signal.time);
    update_mbarrier(warp, address, -signal.arrivals, -int64_t{signal.bytes});
  }
  return barrier.phase % 2 != parity;
}

/// The operands are the result, the address and the state or parity.
void run_wait(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::vector<Operand>& operands = instruction.operands;
  Mask succeeded = 0;
  warp.failed_wait = {};
  for (Mask rest = mask; rest != 0;) {
    const int leader = first_lane(rest);
    const uint32_t address = locate_shared(warp, instruction.space, operands[1], leader);
    const uint64_t phase = warp.get(operands[2], leader);
    Mask lanes = 0;
    for (const int lane : EachLane(rest)) {
      const bool is_same =
          warp.get(operands[1], lane) == warp.get(operands[1], leader) && warp.get(operands[2], lane) == phase;
      lanes |= is_same ? lane_bit(lane) : 0;
    }
    rest &= ~lanes;
    Mbarrier& barrier = use_mbarrier(warp, address, lanes);
    const auto parity = static_cast<uint32_t>(phase % 2);
    if (await_phase(warp, barrier, address, parity)) {
      succeeded |= lanes;
      if (instruction.acquires) warp.knowledge().join(barrier.completed);
    } else {
      warp.failed_wait = {warp.pc(), address, parity};
      warp.yield();
    }
  }
  warp.set_predicate(operands[0], succeeded, mask);
}

void decode_arrive(Decoder& decoder, Space space) {
  const bool expects_bytes = decoder.take("expect_tx");
  if (expects_bytes) decoder.require_capability(90);
  decoder.take("noComplete");
  decoder.result(Type::B64);
  decoder.instruction.space = decoder.address(space);
  const bool has_count = !expects_bytes && decoder.arguments_left() != 0;
  has_count ? decoder.source(Type::U32, Use::Decide) : decoder.add_constant(1, Type::U32);
  expects_bytes ? decoder.source(Type::U32, Use::Decide) : decoder.add_constant(0, Type::U32);
  decoder.emit(run_arrive);
}

void decode_wait(Decoder& decoder, Space space, bool may_suspend) {
  if (may_suspend) decoder.require_capability(90);
  decoder.result(Type::Pred);
  decoder.instruction.space = decoder.address(space);
  decoder.source(decoder.take("parity") ? Type::U32 : Type::B64, Use::Decide);
  if (may_suspend && decoder.arguments_left() != 0) decoder.source(Type::U32);
  decoder.emit(run_wait);
}

void decode_mbarrier(Decoder& decoder) {
  enum Form { Arrive, ArriveDrop, TestWait, TryWait, Init, Invalidate, ExpectBytes, CompleteBytes };
  Instruction& instruction = decoder.instruction;
  const int form = decoder.expect_one_of(
      {"arrive", "arrive_drop", "test_wait", "try_wait", "init", "inval", "expect_tx", "complete_tx"});
  const bool is_relaxed = decoder.take("relaxed");
  decoder.take_ordering();
  instruction.acquires = instruction.releases = !is_relaxed;
  const Space space = decoder.take_space();
  decoder.expect_type({Type::B64});
  instruction.mode = form == ArriveDrop ? 1 : 0;
  if (form <= ArriveDrop) return decode_arrive(decoder, space);
  if (form <= TryWait) return decode_wait(decoder, space, form == TryWait);

  instruction.space = decoder.address(space);
  if (form == Invalidate) return decoder.emit(run_invalidate);
  decoder.source(Type::U32, Use::Decide);
  instruction.immediates[0] = form == CompleteBytes ? -1 : 1;
  decoder.emit(form == Init ? run_init : run_transaction);
}

constexpr Opcode kOpcodes[] = {{"mbarrier", decode_mbarrier}};

}  // namespace

std::span<const Opcode> mbarrier_opcodes() { return kOpcodes; }

Mbarrier& use_mbarrier(Warp& warp, uint32_t address, Mask lanes) {
  Block& block = warp.block();
  uint64_t image = 0;
  block.shared().read(Accessor::of_lanes(warp, AccessKind::Atomic, lanes), address, kObjectBytes, &image);
  const auto found = block.mbarriers.find(address);
  if (found == block.mbarriers.end() || !found->second.is_live) {
    throw warp
        .fault(FaultKind::Uninitialized,
               fmt::format("the mbarrier at {} is not initialised", block.shared().describe(address)))
        .with_help("mbarrier.init must come first, and then a barrier");
  }
  if (image != image_of(found->second)) fail(warp, address, "has been overwritten");
  return found->second;
}

void update_mbarrier(Warp& warp, uint32_t address, int arrivals, int64_t bytes) {
  Mbarrier& barrier = warp.block().mbarriers.at(address);
  barrier.pending += arrivals;
  barrier.pending_bytes += bytes;
  if (barrier.pending < 0) {
    fail(warp, address,
         fmt::format("gets more than the {} arrivals that it expects before phase {} is known to be over",
                     barrier.expected, barrier.phase));
  }
  if (barrier.pending > kLargestCount || std::abs(barrier.pending_bytes) > kLargestCount) {
    fail(warp, address, fmt::format("cannot count past {}", kLargestCount));
  }
  if (barrier.pending == 0 && barrier.pending_bytes == 0) {
    ++barrier.phase;
    barrier.pending = barrier.expected;
    barrier.completed = barrier.arriving;
  }
  const uint64_t image = image_of(barrier);
  std::memcpy(warp.block().shared().bytes(address), &image, sizeof image);
}

}  // namespace tilec::sim
