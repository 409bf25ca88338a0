// Tensor memory: its allocation, loads and stores, and the waits for them and for dots.

#include <fmt/core.h>

#include <mutex>
#include <set>

#include "sim/instructions/access.h"
#include "sim/instructions/families.h"
#include "sim/instructions/fragments.h"
#include "sim/instructions/mbarrier.h"

namespace tilec::sim {
namespace {

std::mutex forms_mutex;
std::set<std::string> forms;

void run_allocate(Warp& warp, const Instruction& instruction, Mask mask) {
  require_whole_warp(warp, mask);
  const uint32_t address = locate_shared(warp, instruction.space, instruction.operands[0], 0);
  const uint32_t first =
      warp.block().tensor_memory.allocate(warp, warp.uniform(instruction.operands[1], mask, "the count of columns"));
  // As for cp.async, Triton puts no proxy fence after this write.
  warp.block().shared().write(Accessor::of_lanes(warp, AccessKind::CopyWrite, mask), address, sizeof first, &first);
}

void run_free(Warp& warp, const Instruction& instruction, Mask mask) {
  require_whole_warp(warp, mask);
  warp.block().tensor_memory.free(warp, warp.uniform(instruction.operands[0], mask, "the address"),
                                  warp.uniform(instruction.operands[1], mask, "the count of columns"));
}

void run_relinquish(Warp& warp, const Instruction& /*instruction*/, Mask /*mask*/) {
  warp.block().tensor_memory.may_allocate = false;
}

/// `mode` is 1 for a store. The first immediate is 0 for the shape 32x32b, in which each lane has a row, and 1 for
/// 16x32bx2, in which the upper lanes have the same rows as the lower, at the distance that the second gives.
void run_transfer(Warp& warp, const Instruction& instruction, Mask mask) {
  require_whole_warp(warp, mask);
  const bool is_store = instruction.mode != 0;
  const bool is_halved = instruction.immediates[0] != 0;
  const std::span<const Operand> operands = instruction.operands;
  const Operand& base = is_store ? operands.front() : operands.back();
  const std::span<const Operand> registers = operands.subspan(is_store ? 1 : 0, operands.size() - 1);
  const TensorMemory::Address address(warp.uniform(base, mask, "the address") + base.offset);
  const uint32_t own = warp.index() % kWarpsPerGroup * kLanes;
  if (address.row != own && !(is_halved && address.row == own + TensorMemory::kBand)) {
    throw warp.fault(FaultKind::OutOfBounds, fmt::format("warp {} reaches lanes {} to {} of tensor memory, not {}",
                                                         warp.index(), own, own + kLanes - 1, address.row));
  }
  note_form(fmt::format("{} {}.x{}", is_store ? "st" : "ld", is_halved ? "16x32bx2" : "32x32b", registers.size()));

  TensorMemory& memory = warp.block().tensor_memory;
  const TensorMemory::Use use{is_store ? TensorMemory::Work::Store : TensorMemory::Work::Load,
                              warp_agent(warp.index(), is_store ? WarpAgent::TensorStores : WarpAgent::TensorLoads),
                              is_store ? ++warp.tensor_stores : ++warp.tensor_loads, warp.pc()};
  const auto row = [&](uint32_t lane) { return address.row + (is_halved ? lane % TensorMemory::kBand : lane); };
  const auto column = [&](uint32_t lane) {
    return address.column + (lane >= TensorMemory::kBand ? instruction.immediates[1] : 0);
  };
  for (const uint32_t lane : {0U, TensorMemory::kBand})
    memory.touch(warp, use, row(lane), column(lane), registers.size());
  for (uint32_t index = 0; index < registers.size(); ++index) {
    const Operand& operand = registers[index];
    Undefined part =
        is_store ? warp.undefined(operand, mask) : Undefined{.origin = {Origin::Kind::TensorMemory, warp.pc()}};
    for (int lane = 0; lane < kLanes; ++lane) {
      TensorMemory::Cell& cell = memory.at(row(lane), column(lane) + index);
      if (is_store) {
        cell = {warp.row(operand)[lane], !has_lane(part.lanes, lane)};
      } else {
        warp.row(operand)[lane] = cell.word;
        part.lanes |= cell.is_defined ? 0 : lane_bit(lane);
      }
    }
    if (!is_store) warp.define(operand, mask, part);
  }
}

/// This orders tensor memory. The loaded registers need no wait, as the assembler tracks them.
void run_wait_for_loads(Warp& warp, const Instruction& /*instruction*/, Mask /*mask*/) {
  warp.knowledge().ordered.raise(warp_agent(warp.index(), WarpAgent::TensorLoads), warp.tensor_loads);
}

void run_wait_for_stores(Warp& warp, const Instruction& /*instruction*/, Mask /*mask*/) {
  warp.knowledge().ordered.raise(warp_agent(warp.index(), WarpAgent::TensorStores), warp.tensor_stores);
}

/// Only the low word of the address counts: Triton gives a shared address where the manual asks for a generic one.
void run_commit(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const int lane : EachLane(mask)) {
    const auto address = static_cast<uint32_t>(warp.address(instruction.operands[0], lane));
    use_mbarrier(warp, address, lane_bit(lane))
        .signals.push_back({warp_agent(warp.index(), WarpAgent::Wgmmas), warp.tensor_dots, 0, 1, warp.pc()});
  }
}

void decode_transfer(Decoder& decoder, bool is_store) {
  Instruction& instruction = decoder.instruction;
  instruction.mode = is_store ? 1 : 0;
  instruction.immediates[0] = decoder.expect_one_of({"32x32b", "16x32bx2"});
  const int count = 1 << decoder.expect_one_of({"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"});
  decoder.expect_type({Type::B32});
  if (!is_store) decoder.vector(count, Type::B32, Use::WriteByHandler);
  decoder.address(Space::Shared);
  if (instruction.immediates[0] != 0) instruction.immediates[1] = decoder.immediate(0, TensorMemory::kColumns);
  if (is_store) decoder.vector(count, Type::B32, Use::ReadByHandler);
  decoder.emit(run_transfer);
}

void decode_tcgen05(Decoder& decoder) {
  const int capability = decoder.program().capability;
  if (capability != 0 && (capability < 100 || capability >= 120))
    decoder.fail(fmt::format("sm_{} has no tensor memory", capability));
  // Triton emits no such fence, so none is demanded.
  if (decoder.take_one_of({"fence::before_thread_sync", "fence::after_thread_sync"})) return decoder.emit(do_nothing);
  enum Form { Load, Store, WaitForLoads, WaitForStores, Multiply, Commit, Allocate, Free, Relinquish };
  const int form = decoder.expect_one_of(
      {"ld", "st", "wait::ld", "wait::st", "mma", "commit", "alloc", "dealloc", "relinquish_alloc_permit"});
  if (form >= Multiply) decoder.expect("cta_group::1");
  if (form == Multiply) return decode_tensor_memory_dot(decoder);
  if (form == Commit) {
    decoder.expect("mbarrier::arrive::one");
    decoder.expect_type({Type::B64});
    decoder.address(decoder.take_space());
    return decoder.emit(run_commit);
  }
  decode_aligned(decoder);
  if (form <= Store) return decode_transfer(decoder, form == Store);
  if (form <= WaitForStores) return decoder.emit(form == WaitForLoads ? run_wait_for_loads : run_wait_for_stores);
  if (form == Relinquish) return decoder.emit(run_relinquish);
  decoder.expect_type({Type::B32});
  if (form == Allocate) decoder.instruction.space = decoder.address(decoder.take_space());
  if (form == Free) decoder.source(Type::B32, Use::Decide);
  decoder.source(Type::B32, Use::Decide);
  decoder.emit(form == Allocate ? run_allocate : run_free);
}

constexpr Opcode kOpcodes[] = {{"tcgen05", decode_tcgen05}};

}  // namespace

std::span<const Opcode> tensor_memory_opcodes() { return kOpcodes; }

void note_form(std::string form) {
  const std::scoped_lock lock(forms_mutex);
  forms.insert(std::move(form));
}

std::vector<std::string> take_blackwell_forms() {
  const std::scoped_lock lock(forms_mutex);
  const std::set<std::string> taken = std::exchange(forms, {});
  return {taken.begin(), taken.end()};
}

}  // namespace tilec::sim
