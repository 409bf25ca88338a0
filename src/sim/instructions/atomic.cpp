// atom and red.

#include "sim/instructions/access.h"
#include "sim/instructions/families.h"
#include "sim/instructions/reduce.h"

namespace tilec::sim {
namespace {

/// The operands are the results, the address, what `cas` expects (else a zero) and the values.
struct AtomicOperands {
  explicit AtomicOperands(const Instruction& instruction)
      : results(instruction.operands.data()),
        address(results[instruction.count]),
        expected(results[instruction.count + 1]),
        values(results + instruction.count + 2) {}

  const Operand* results;
  const Operand& address;
  const Operand& expected;
  const Operand* values;
};

/// Returns whether memory changed.
bool update_global(Warp& warp, const Instruction& instruction, uint64_t address, int lane) {
  const AtomicOperands operands(instruction);
  const Reduction reduction{static_cast<ReduceOp>(instruction.mode), instruction.type, true};
  const int size = bytes_of(instruction.type);
  std::byte* target = warp.global_bytes(address, size * instruction.count, size * instruction.count, true, lane);
  if (auto& races = warp.block().grid().global_races)
    races->record(warp, instruction, lane, address, size * instruction.count, GlobalRaces::Mode::Atomic);
  std::array<uint64_t, 8> old{};
  bool changed = false;
  for (int index = 0; index < instruction.count; ++index) {
    const Reduction::Outcome outcome = reduction.apply(target + index * size, warp.get(operands.values[index], lane),
                                                       warp.get(operands.expected, lane));
    old[index] = outcome.old;
    changed |= outcome.changed;
  }
  for (int index = 0; index < instruction.count; ++index) warp.set(operands.results[index], lane, old[index]);
  return changed;
}

bool update_shared(Warp& warp, const Instruction& instruction, uint32_t address, int lane) {
  const AtomicOperands operands(instruction);
  const Reduction reduction{static_cast<ReduceOp>(instruction.mode), instruction.type};
  const int size = bytes_of(instruction.type);
  SharedMemory& shared = warp.block().shared();
  const Accessor accessor = Accessor::of_lanes(warp, AccessKind::Atomic, lane_bit(lane));
  synchronize_at(warp, instruction, address, lane);
  uint64_t old = 0;
  const UndefinedBytes undefined = shared.read(accessor, address, size, &old);
  if (undefined.bytes != 0 && reduction.op != ReduceOp::Exchange) {
    warp.require_defined({lane_bit(lane), 0xFF, undefined.origin}, "is updated atomically");
  }
  const uint64_t updated =
      reduction.combine(old, warp.get(operands.values[0], lane), warp.get(operands.expected, lane));
  shared.write(accessor, address, size, &updated);
  warp.set(operands.results[0], lane, old);
  return updated != old;
}

void run_atomic(Warp& warp, const Instruction& instruction, Mask mask) {
  const AtomicOperands operands(instruction);
  warp.require_defined(warp.undefined(operands.expected, mask), "is the operand of an atomic");
  for (int index = 0; index < instruction.count; ++index) {
    warp.require_defined(warp.undefined(operands.values[index], mask), "is the operand of an atomic");
  }
  bool is_global = false;
  bool changed = false;
  for (const int lane : EachLane(mask)) {
    const auto [space, address] = locate(warp, instruction.space, operands.address, lane);
    if (space == Space::Global) {
      is_global = true;
      changed |= update_global(warp, instruction, address, lane);
    } else if (space == Space::Shared && instruction.count == 1) {
      changed |= update_shared(warp, instruction, address, lane);
    } else {
      throw warp.fault(FaultKind::InvalidOperand, "this atomic cannot be used in that state space", lane);
    }
  }
  if (is_global) {
    changed ? warp.block().note_global_write() : warp.block().note_global_poll(warp);
  } else if (!changed) {
    warp.yield();
  }
}

bool is_allowed(ReduceOp op, Type type, int count) {
  const bool is_half = is_float(type) && bits_of(element_of(type)) == 16;
  if (count > 1) return is_half ? op <= ReduceOp::Max : type == Type::F32 && op == ReduceOp::Add;
  if (is_float(type)) return op == ReduceOp::Add && (is_half || type == Type::F32 || type == Type::F64);
  return bits_of(type) >= (op == ReduceOp::CompareExchange ? 16 : 32);
}

void decode_atomic(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  decoder.take_ordering();
  const Space space = decoder.take_space();
  const ReduceOp op = decode_reduce_op(decoder);
  const bool has_policy = decoder.take("L2::cache_hint");
  const int count = instruction.count = decoder.take_vector();
  const Type type = instruction.type = decoder.expect_type();
  if (!is_allowed(op, type, count) || count * bytes_of(type) > 16) decoder.fail("it does not take that type");
  if (is_float(type) && bits_of(element_of(type)) == 16) decoder.expect("noftz");
  if (count > 1 || element_of(type) == Type::BF16) decoder.require_capability(90);

  if (decoder.opcode() == "atom") {
    decoder.vector(count, type, Use::Write);
  } else {
    for (int index = 0; index < count; ++index) decoder.add({.name = "_"}, type, Use::Write);
  }
  instruction.space = decoder.address(space);
  op == ReduceOp::CompareExchange ? decoder.source(type, Use::ReadByHandler) : decoder.add_constant(0, type);
  decoder.vector(count, type, Use::ReadByHandler);
  if (has_policy) decoder.source(Type::B64, Use::Decide);
  decoder.emit(run_atomic);
}

constexpr Opcode kOpcodes[] = {{"atom", decode_atomic}, {"red", decode_atomic}};

}  // namespace

std::span<const Opcode> atomic_opcodes() { return kOpcodes; }

}  // namespace tilec::sim
