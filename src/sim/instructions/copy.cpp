// cp.async, in its forms for one thread.

#include <fmt/core.h>

#include <cstring>

#include "sim/instructions/access.h"
#include "sim/instructions/families.h"
#include "sim/instructions/mbarrier.h"

namespace tilec::sim {
namespace {

/// The operands are the target, the source, and how many bytes to read or else a predicate that says to read none.
void run_copy(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::vector<Operand>& operands = instruction.operands;
  const auto size = static_cast<uint32_t>(instruction.immediates[0]);
  const Mask ignoring = operands[2].bits == 1 ? warp.lanes_where(operands[2]) : 0;
  const Time number = ++warp.copies.issued;
  for (const int lane : EachLane(mask)) {
    const uint64_t source_size = operands[2].bits != 1      ? warp.get(operands[2], lane)
                                 : has_lane(ignoring, lane) ? 0
                                                            : size;
    if (source_size > size) {
      throw warp.fault(FaultKind::InvalidOperand,
                       fmt::format("a copy of {} bytes is told to read {}", size, source_size), lane);
    }
    std::array<std::byte, SharedMemory::kGranule> bytes{};
    if (source_size != 0) {
      warp.require_defined(warp.undefined(operands[1], lane_bit(lane)), "is an address");
      std::memcpy(bytes.data(), warp.global_bytes(warp.address(operands[1], lane), source_size, size, false, lane),
                  source_size);
    }
    const Agent agent = warp_agent(warp.index(), WarpAgent::Copies);
    warp.block().shared().write(Accessor::of_stream(warp, AccessKind::CopyWrite, lane_bit(lane), agent, number),
                                locate_shared(warp, Space::Shared, operands[0], lane), size, bytes.data());
  }
  warp.block().note_global_read();
}

void run_commit(Warp& warp, const Instruction& /*instruction*/, Mask /*mask*/) { warp.copies.commit(); }

/// `mode` is 1 for wait_all, which commits first.
void run_wait(Warp& warp, const Instruction& instruction, Mask /*mask*/) {
  if (instruction.mode != 0) warp.copies.commit();
  warp.copies.wait(instruction.immediates[0]);
  warp.knowledge().ordered.raise(warp_agent(warp.index(), WarpAgent::Copies), warp.copies.done);
}

/// `mode` is 1 for .noinc.
void run_arrive(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : EachLane(mask)) {
    const uint32_t address = locate_shared(warp, instruction.space, instruction.operands[0], lane);
    Mbarrier& barrier = use_mbarrier(warp, address, lane_bit(lane));
    if (instruction.mode == 0) update_mbarrier(warp, address, 1, 0);
    barrier.signals.push_back({warp_agent(warp.index(), WarpAgent::Copies), warp.copies.issued, 0, 1, warp.pc()});
  }
}

void decode_transfer(Decoder& decoder) {
  const bool bypasses_l1 = decoder.expect_one_of({"ca", "cg"}) == 1;
  decoder.expect_one_of({"shared", "shared::cta"});
  decoder.expect("global");
  const bool has_policy = decoder.take_cache_hints();
  decoder.address(Space::Shared);
  decoder.address(Space::Global, Use::ReadByHandler);
  const int size = decoder.instruction.immediates[0] = decoder.immediate(4, 16);
  if (size != 16 && (bypasses_l1 || (size != 4 && size != 8))) decoder.fail("it copies 16 bytes, or 4 or 8 with .ca");
  if (decoder.arguments_left() > (has_policy ? 1 : 0)) {
    decoder.source(decoder.next_is_predicate() ? Type::Pred : Type::U32, Use::Decide);
  } else {
    decoder.add_constant(size, Type::U32);
  }
  if (has_policy) decoder.source(Type::B64, Use::Decide);
  decoder.emit(run_copy);
}

void decode_copy(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  decoder.expect("async");
  if (decoder.take("bulk")) return decode_bulk_copy(decoder);
  if (decoder.take("commit_group")) return decoder.emit(run_commit);
  if (const std::optional<int> wait = decoder.take_one_of({"wait_group", "wait_all"})) {
    instruction.mode = *wait;
    if (*wait == 0) instruction.immediates[0] = decoder.immediate(0, INT32_MAX);
    return decoder.emit(run_wait);
  }
  if (!decoder.take("mbarrier")) return decode_transfer(decoder);
  decoder.expect("arrive");
  decoder.expect_type({Type::B64});
  instruction.mode = decoder.take("noinc") ? 1 : 0;
  instruction.space = decoder.address(decoder.take_space());
  decoder.emit(run_arrive);
}

constexpr Opcode kOpcodes[] = {{"cp", decode_copy}};

}  // namespace

std::span<const Opcode> copy_opcodes() { return kOpcodes; }

}  // namespace tilec::sim
