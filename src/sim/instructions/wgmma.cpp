// wgmma. The four warps of a group meet at each one, and the last to arrive computes it for all. Its operands then stay
// off limits until a wait covers it. That meeting orders no memory.

#include <fmt/core.h>

#include "sim/instructions/families.h"
#include "sim/instructions/shared_operand.h"
#include "sim/machine/block.h"

namespace tilec::sim {
namespace {

constexpr int kRows = 64;
constexpr int kRowsPerWarp = kRows / kWarpsPerGroup;

/// The bits of an instruction's `mode`.
constexpr uint8_t kTransposeA = 1;
constexpr uint8_t kTransposeB = 2;
constexpr uint8_t kNegate = 4;

/// The operands are D, then A as four registers or a descriptor, B's descriptor and scale-d. The immediates are N and
/// K.
struct WgmmaOperands {
  explicit WgmmaOperands(const Instruction& instruction) {
    const std::span<const Operand> all = instruction.operands;
    d = all.first(fragment_registers(kRowsPerWarp * instruction.immediates[0], instruction.type));
    a = all.subspan(d.size(), all.size() - d.size() - 2);
    b = all[all.size() - 2];
    accumulates = all.back();
  }
  bool has_a_in_registers() const { return a.size() > 1; }

  std::span<const Operand> d;
  std::span<const Operand> a;
  Operand b;
  Operand accumulates;
};

std::span<Warp> group_of(Warp& warp) {
  const size_t first = warp.index() / kWarpsPerGroup * kWarpsPerGroup;
  if (first + kWarpsPerGroup > warp.block().warps().size()) {
    throw warp.fault(FaultKind::BarrierDivergence,
                     "wgmma needs four whole warps, of which the first is a multiple of 4");
  }
  return warp.block().warps().subspan(first, kWarpsPerGroup);
}

Agent agent_of(const Warp& warp) {
  return warp_agent(warp.index() / kWarpsPerGroup * kWarpsPerGroup, WarpAgent::Wgmmas);
}

uint64_t group_uniform(std::span<Warp> group, const Operand& operand, std::string_view what) {
  const uint64_t value = group[0].uniform(operand, kAllLanes, what);
  for (Warp& warp : group.subspan(1)) {
    if (const uint64_t other = warp.uniform(operand, kAllLanes, what); other != value) {
      throw warp.fault(FaultKind::InvalidOperand,
                       fmt::format("{} must be the same in the whole warp group, but is {:#x} here and "
                                   "{:#x} in its first warp",
                                   what, other, value));
    }
  }
  return value;
}

void multiply_for_group(Warp& last, const Instruction& instruction) {
  const std::span<Warp> group = group_of(last);
  const WgmmaOperands operands(instruction);
  const int n = instruction.immediates[0];
  const int k = instruction.immediates[1];

  // Any of the warps may start reading first, so each of them must be ordered after the writes.
  Knowledge common = group[0].knowledge();
  for (Warp& warp : group.subspan(1)) {
    common.ordered.meet(warp.knowledge().ordered);
    common.fenced.meet(warp.knowledge().fenced);
  }
  const Accessor accessor{&group[0], AccessKind::WgmmaRead, kAllLanes, agent_of(last), last.wgmmas.issued, &common};

  Multiplicand a(kRows, k, instruction.source_type);
  if (operands.has_a_in_registers()) {
    for (int index = 0; index < kWarpsPerGroup; ++index) a.read_a(group[index], operands.a, index * kRowsPerWarp);
  } else {
    const MatrixDescriptor descriptor(group_uniform(group, operands.a[0], "the descriptor of A"));
    read_shared(a, kRows, accessor, descriptor, (instruction.mode & kTransposeA) != 0);
  }
  if ((instruction.mode & kNegate) != 0) a.negate();
  Multiplicand b(n, k, instruction.second_source_type);
  const MatrixDescriptor descriptor(group_uniform(group, operands.b, "the descriptor of B"));
  read_shared(b, n, accessor, descriptor, (instruction.mode & kTransposeB) != 0);

  const bool accumulates = (group_uniform(group, operands.accumulates, "scale-d") != 0) != operands.accumulates.negated;
  for (int index = 0; index < kWarpsPerGroup; ++index) {
    multiply_accumulate(group[index], instruction, a, index * kRowsPerWarp, b,
                        operands.d.first(accumulates ? operands.d.size() : 0), operands.d);
    group[index].resume();
  }
  last.block().charge(int64_t{n} * k);
}

/// Checks one register against the rules for fences and waits, and marks it as in use.
void claim_register(Warp& warp, const Operand& operand, bool is_accumulator) {
  const Program& program = warp.block().program();
  const std::string_view name = program.row_names[operand.row];
  WgmmaUse& use = warp.wgmma_uses[operand.row];
  if (name.empty()) return;
  if ((is_accumulator ? use.read_by : use.written_by) > warp.wgmmas.done) {
    throw warp
        .fault(FaultKind::MissingWait,
               fmt::format("{} is both an accumulator and a part of A in wgmmas that may overlap", name))
        .with_note(fmt::format("the other wgmma is at {}", program.describe(use.wgmma_pc)));
  }
  if (use.fences_before_write == warp.wgmma_fences) {
    throw warp
        .fault(FaultKind::MissingFence, fmt::format("no wgmma.fence comes between a write of {} and this wgmma", name))
        .with_note(fmt::format("the write is at {}", program.describe(use.write_pc)));
  }
  (is_accumulator ? use.written_by : use.read_by) = warp.wgmmas.issued;
  use.wgmma_pc = warp.pc();
}

void run_multiply(Warp& warp, const Instruction& instruction, Mask mask) {
  require_whole_warp(warp, mask);
  if (warp.wgmma_fences == 0) throw warp.fault(FaultKind::MissingFence, "no wgmma.fence comes before the first wgmma");
  const WgmmaOperands operands(instruction);
  ++warp.wgmmas.issued;
  for (const Operand& operand : operands.d) claim_register(warp, operand, true);
  for (const Operand& operand : operands.a.first(operands.has_a_in_registers() ? 4 : 0))
    claim_register(warp, operand, false);

  const std::span<Warp> group = group_of(warp);
  uint8_t& arrivals = warp.block().wgmma_arrivals[warp.index() / kWarpsPerGroup];
  if (++arrivals < kWarpsPerGroup) return warp.suspend();
  arrivals = 0;
  for (const Warp& other : group) {
    if (other.pc() == warp.pc()) continue;
    throw warp.fault(FaultKind::BarrierDivergence, "the warps of one group are at different wgmmas")
        .with_note(fmt::format("warp {} is at {}", other.index(), warp.block().program().describe(other.pc())));
  }
  multiply_for_group(warp, instruction);
}

void run_fence(Warp& warp, const Instruction& /*instruction*/, Mask /*mask*/) { ++warp.wgmma_fences; }

void run_commit(Warp& warp, const Instruction& /*instruction*/, Mask /*mask*/) { warp.wgmmas.commit(); }

/// One warp's wait vouches for the whole group's reads, as CUTLASS assumes when one thread frees a buffer.
void run_wait(Warp& warp, const Instruction& instruction, Mask /*mask*/) {
  warp.wgmmas.wait(instruction.immediates[0]);
  warp.knowledge().ordered.raise(agent_of(warp), warp.wgmmas.done);
}

void decode_modes(Decoder& decoder, bool has_a_in_registers) {
  Instruction& instruction = decoder.instruction;
  if (is_integer(instruction.type)) return;
  const int sign_of_a = decoder.immediate(-1, 1);
  const int sign = sign_of_a * decoder.immediate(-1, 1);
  if (sign == 0) decoder.fail("the scales of A and B must be 1 or -1");
  if (sign < 0) instruction.mode |= kNegate;
  if (bits_of(instruction.source_type) != 16) return;
  if (!has_a_in_registers && decoder.immediate(0, 1) != 0) instruction.mode |= kTransposeA;
  if (decoder.immediate(0, 1) != 0) instruction.mode |= kTransposeB;
}

void decode_multiply(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  const Shape shape = decode_shape(decoder);
  instruction.saturate = decoder.take("satfinite");
  const Type d = instruction.type = decoder.expect_type();
  const Type a = instruction.source_type = decoder.expect_type();
  instruction.second_source_type = decoder.expect_type();
  const int n_step = is_integer(d) && shape.n > 32 ? 16 : 8;
  if (!are_mma_types(d, a, instruction.second_source_type) || shape.m != kRows ||
      shape.k * bytes_of(a) != kBytesAlongK || shape.n < 8 || shape.n > 256 || shape.n % n_step != 0) {
    decoder.fail_unknown();
  }
  instruction.immediates = {shape.n, shape.k};
  instruction.is_wgmma = true;
  decoder.vector(fragment_registers(kRowsPerWarp * shape.n, d), Type::B32, Use::WriteByHandler);
  const bool has_a_in_registers = decoder.peek_argument().kind == Argument::Kind::Vector;
  has_a_in_registers ? decoder.vector(4, Type::B32, Use::ReadByHandler) : decoder.source(Type::B64, Use::Decide);
  decoder.source(Type::B64, Use::Decide);
  decoder.source(Type::Pred, Use::Decide);
  decode_modes(decoder, has_a_in_registers);
  decoder.emit(run_multiply);
}

void decode_wgmma(Decoder& decoder) {
  const int capability = decoder.program().capability;
  if (capability != 0 && capability != 90)
    decoder.fail(fmt::format("it needs sm_90a, and the target is sm_{}", capability));
  decoder.program().uses_wgmma = true;
  decode_aligned(decoder);
  if (decoder.take("mma_async")) return decode_multiply(decoder);
  constexpr std::array<Handler, 3> kHandlers{run_fence, run_commit, run_wait};
  const Handler handler = kHandlers[decoder.expect_one_of({"fence", "commit_group", "wait_group"})];
  if (handler == run_wait) decoder.instruction.immediates[0] = decoder.immediate(0, INT32_MAX);
  decoder.emit(handler);
}

constexpr Opcode kOpcodes[] = {{"wgmma", decode_wgmma}};

}  // namespace

std::span<const Opcode> wgmma_opcodes() { return kOpcodes; }

}  // namespace tilec::sim
