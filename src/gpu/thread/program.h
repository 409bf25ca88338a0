#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ir/function.h"
#include "support/bits.h"

/// The thread IR: PTX instructions on virtual registers, with control flow still nested and with the shared-memory
/// offsets and barriers still to be decided.
namespace tilec::gpu::thread {

/// Registers are untyped. An 8-bit element lives in the low half of a B16, whose high half is arbitrary.
enum class Width : uint8_t { Pred, B16, B32, B64 };

constexpr int bit_count(Width width) { return width == Width::Pred ? 1 : 8 << static_cast<int>(width); }
constexpr Width width_for(int bits) {
  if (bits == 1) return Width::Pred;
  if (bits <= 16) return Width::B16;
  return bits == 32 ? Width::B32 : Width::B64;
}

/// A register plus a constant. Keeping the constant apart lets the elements of an index tile share one register, and
/// ends up as the offset field of a memory instruction. On a predicate, an offset negates.
struct Operand {
  uint32_t reg = 0;  ///< 0 for a constant.
  Width width = Width::Pred;
  bool is_address = false;  ///< Printed in brackets, with its offset.
  int64_t offset = 0;       ///< Sign-extended from the width; 0 or 1 on a predicate.

  bool is_constant() const { return reg == 0; }
  bool is(int64_t value) const { return reg == 0 && offset == value; }
  Operand base() const { return {reg, width}; }
  Operand plus(int64_t amount) const {
    const uint64_t sum = static_cast<uint64_t>(offset) + static_cast<uint64_t>(amount);
    return {reg, width, is_address,
            width == Width::Pred ? static_cast<int64_t>(sum & 1) : sign_extend(sum, bit_count(width))};
  }
  Operand negated() const { return plus(1); }

  bool operator==(const Operand&) const = default;
};

using Operands = std::vector<Operand>;

inline Operand constant(Width width, int64_t value) { return Operand{0, width}.plus(value); }
inline Operand i32(int64_t value) { return constant(Width::B32, value); }
inline Operand i64(int64_t value) { return constant(Width::B64, value); }
inline constexpr Operand kTrue{0, Width::Pred, false, 1};
inline constexpr Operand kFalse{0, Width::Pred, false, 0};

using BufferId = uint32_t;
using BlockId = uint32_t;

/// A piece of shared memory. It is live from its first Access to its last.
struct Buffer {
  int bytes = 0;
  int alignment = 16;
  bool is_permanent = false;  ///< Live throughout, and its accesses are not marked.
  ir::LocationId location = 0;
  int offset = 0;  ///< Set by allocate_shared_memory.
};

/// Declares that the instructions which follow touch memory that other threads of the program may touch too.
struct Access {
  enum class Space : uint8_t {
    Shared,
    SharedAsync,  ///< By the copy engine or wgmma, which ordinary accesses reach only through a proxy fence.
    Global,
    GlobalAsync,  ///< By the copy engine. A read is awaited before anything may overwrite it; a write is not.
    Tensor,       ///< Tensor memory. `roots` has its columns, and `owner` is as for global memory.
  };
  enum class Order : uint8_t {
    None,
    Release,  ///< Every earlier global access of the program comes first.
    Acquire,  ///< Every later one comes after.
    Disown,   ///< No access: from here on `owner` may give an address to another thread than before.
  };

  Space space = Space::Shared;
  bool writes = false;
  /// Only says that something which was ordered when it started is ending now, so nothing has to come before it.
  bool is_completion = false;
  bool outlasts_iteration = false;  ///< The access goes on into the next iteration of the loop around it.
  Order order = Order::None;
  BufferId buffer = 0;
  uint64_t roots = 0;  ///< For global memory, see analysis::Aliasing.
  /// Global accesses with the same non-zero owner touch each address from one and the same thread.
  uint32_t owner = 0;
  static constexpr uint32_t kUnordered = ~0U;  ///< The owner of accesses whose order among themselves does not matter.
  static constexpr uint32_t kCopyThread = ~1U;

  bool is_global() const { return space == Space::Global || space == Space::GlobalAsync; }
  bool is_shared() const { return space < Space::Global; }
  bool operator==(const Access&) const = default;
};

struct Instruction {
  enum class Kind : uint8_t {
    Plain,
    BufferAddress,  ///< Defines the address of buffer `index`.
    Access,         ///< Marks `accesses[index]`; emits nothing.
    Barrier,        ///< Of the program's warps.
    ProxyFence,
    GlobalProxyFence,
    StoreWait,  ///< For the copy engine's writes to reach global memory.
    If,         ///< Runs block `index` under the guard, and otherwise block `index + 1`.
    Loop,       ///< If the guard holds, repeats block `index` until a Break.
    Break,      ///< Leaves the loop whose block it is directly in.
  };

  Kind kind = Kind::Plain;
  bool has_effect = false;  ///< Stays even if its results are unused. For a Loop: must not be unrolled.
  uint16_t result_count = 0;
  uint32_t index = 0;  ///< For Plain, the opcode.
  uint32_t first_operand = 0;
  uint32_t operand_count = 0;  ///< Results first.
  ir::LocationId location = 0;
  Operand guard = kTrue;
};

/// Either a mnemonic, to which the operands are appended, or whole statements in which $N stands for operand N.
struct Opcode {
  enum class Constants : uint8_t { AsIntegers, AsFloats, InRegisters };

  std::string text;
  bool is_template = false;
  Constants constants = Constants::AsIntegers;
};

/// Named barriers that keep warp groups out of step in a loop. They only serve speed, and would deadlock with a
/// block-wide barrier in that loop, so insert_barriers drops them if it ends up with one.
struct TurnTaking {
  BlockId loop = 0;
  std::vector<uint32_t> instructions;
};

/// Consecutive warps of a block that run one program.
struct Warps {
  static constexpr int kComputing = 3;  ///< The barrier of all but the producer's. Warp groups take turns at 1 and 2.

  int first = 0;
  int count = 0;
  int barrier = 0;  ///< The named barrier at which they meet. 0 is the whole block's.
};

struct Program {
  Warps warps;
  std::vector<Instruction> instructions;
  std::vector<std::vector<uint32_t>> blocks;  ///< Block 0 is the kernel's body.
  Operands operands;
  std::vector<Opcode> opcodes;
  std::vector<Width> registers;
  std::vector<Buffer> buffers;
  std::vector<Access> accesses;
  std::vector<TurnTaking> turn_takings;

  std::span<const Operand> operands_of(const Instruction& instruction) const {
    return std::span(operands).subspan(instruction.first_operand, instruction.operand_count);
  }

  /// Calls `visit(index)` on each instruction under `block`, a nesting one before its contents.
  template <class Visit>
  void walk(BlockId block, const Visit& visit) const {
    for (const uint32_t index : blocks[block]) {
      visit(index);
      const Instruction& instruction = instructions[index];
      if (instruction.kind == Instruction::Kind::If || instruction.kind == Instruction::Kind::Loop)
        walk(instruction.index, visit);
      if (instruction.kind == Instruction::Kind::If) walk(instruction.index + 1, visit);
    }
  }
};

/// The name of the dynamic shared-memory array in the PTX.
inline constexpr const char* kSharedSymbol = "tilec_shared";

/// Removes the instructions that no effect depends on, cycles through loop variables included.
void remove_dead_instructions(Program& program);

/// From sm_90 on the assembler fuses two integer minima or maxima into one instruction, and drops the sign of an
/// operand that is a negation. So an operand of such a chain that it might see as one is passed through an `xor` with
/// 0.
void hide_negations(Program& program);

/// Gives each buffer an offset, so that buffers which are live together do not overlap. Returns the bytes needed.
int allocate_shared_memory(Program& program);

/// Separates conflicting accesses by different threads with a barrier, and ordinary accesses from later asynchronous
/// ones with a proxy fence. What conflicts with a store of the copy engine also waits for that.
///
/// Runs after allocation, because two unrelated tiles conflict once they share bytes.
/// Loop back edges count: the last read of one iteration races with the first write of the next.
/// Accesses must be marked where all threads pass. A pipeline orders the accesses to its own ring.
void insert_barriers(Program& program);

/// The statements of a kernel's body, register declarations first. `file_numbers` has the `.file` of each location.
std::string print_ptx_body(const Program& program, const ir::Function& function, const std::vector<int>& file_numbers);

/// The program for reading: nested, with its buffers and access marks.
std::string print_nested(const Program& program);

}  // namespace tilec::gpu::thread
