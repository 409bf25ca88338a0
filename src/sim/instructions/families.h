#pragma once

// The instruction set. Each family decodes its opcodes into handlers, which live beside it in one file.

#include <span>
#include <string_view>

#include "sim/ptx/decoder.h"

namespace tilec::sim {

class Block;

struct Opcode {
  std::string_view name;
  void (*decode)(Decoder&);
};

/// Arithmetic has an opcode such as `add` in common, and goes to one of these two by its type.
std::span<const Opcode> integer_opcodes();
std::span<const Opcode> float_opcodes();

std::span<const Opcode> bitwise_opcodes();
std::span<const Opcode> select_opcodes();
std::span<const Opcode> convert_opcodes();
std::span<const Opcode> memory_opcodes();
std::span<const Opcode> atomic_opcodes();
std::span<const Opcode> control_opcodes();
std::span<const Opcode> collective_opcodes();
std::span<const Opcode> barrier_opcodes();
std::span<const Opcode> mbarrier_opcodes();
std::span<const Opcode> copy_opcodes();
std::span<const Opcode> tensor_map_opcodes();
std::span<const Opcode> mma_opcodes();
std::span<const Opcode> wgmma_opcodes();
std::span<const Opcode> tensor_memory_opcodes();

/// The handler of hints, which change nothing that a program can see.
inline void do_nothing(Warp& /*warp*/, const Instruction& /*instruction*/, Mask /*mask*/) {}

/// Decodes one statement, or throws SyntaxError.
void decode_instruction(Decoder& decoder);

/// Decodes the forms of `cp` that have `.bulk`.
void decode_bulk_copy(Decoder& decoder);

/// Decodes the arithmetic that has `.f32x2`.
void decode_float_pairs(Decoder& decoder);

/// Decodes tcgen05.mma.
void decode_tensor_memory_dot(Decoder& decoder);

/// Adds to what `take_blackwell_forms` gives.
void note_form(std::string form);

/// The handler of a call to a function that the driver provides, such as vprintf, or null if this is not one.
/// Its operands are the local addresses of the arguments, and then of the result.
Handler system_call(std::string_view name, size_t arguments);

/// Once a module is read: throws SyntaxError, having set `place`, at a call that is recursive or has no body to run.
void check_calls(const Program& program, Provenance& place);

/// Once every warp has exited: completes bulk stores, and throws Fault if bulk work may still use shared memory.
void finish_bulk_copies(Block& block);

}  // namespace tilec::sim
