#pragma once

#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "gpu/thread/program.h"

namespace tilec::gpu::thread {

/// Operands from a braced list or a vector, borrowed for one call.
struct OperandList : std::span<const Operand> {
  OperandList() = default;
  OperandList(std::initializer_list<Operand> list) : span(list.begin(), list.size()) {}
  OperandList(const Operands& operands) : span(operands) {}
  OperandList(std::span<const Operand> operands) : span(operands) {}
};

/// "$first" for one operand of an instruction template; "{$first, ...}" for several, or if `braced`.
std::string placeholders(size_t first, size_t count, bool braced = false);

/// "add.s" becomes "add.s32".
std::string sized(std::string_view mnemonic, Width width);
ir::Predicate as_signed(ir::Predicate predicate);

/// Builds a Program and optimises as it goes: a pure instruction is emitted once for equal operands, and outside every
/// loop in which they do not change. Integer arithmetic folds (integers.cpp, division.cpp), and so does packing
/// (packing.cpp).
class Builder {
 public:
  Builder();

  Program& program() { return program_; }
  ir::LocationId location() const { return location_; }
  void set_location(ir::LocationId location) { location_ = location; }

  // ---- Instructions

  Operand pure(std::string_view opcode, Width result, OperandList operands);
  /// With `count` results, in consecutive registers, of which the first is returned.
  Operand pure(std::string_view opcode, Width result, int count, OperandList operands);
  /// Depends on when it runs, as a load or a shuffle does, but goes if its results are unused.
  void read(std::string_view opcode, OperandList results, OperandList operands, Operand guard = kTrue);
  Operand read(std::string_view opcode, Width result, OperandList operands);
  void effect(std::string_view opcode, OperandList results, OperandList operands, Operand guard = kTrue);
  void effect(std::string_view opcode, OperandList operands = {}) { effect(opcode, {}, operands); }

  /// A fresh register that may be assigned more than once. What was computed from it before an assignment must not be
  /// asked for again in the same scope.
  Operand variable(Width width);
  Operands variables(Width width, size_t count);
  Operand copy(Operand value);
  Operands copies(Operands values);
  void assign(Operand variable, Operand value);
  /// Assigns all at once, so the values may be other variables of the list.
  void assign_all(const Operands& variables, Operands values);

  /// The operand as a register with no offset.
  Operand in_register(Operand value);
  /// The operand as a memory reference.
  Operand address(Operand value);

  // ---- Control flow

  using Body = std::function<void()>;
  void branch(Operand condition, const Body& taken, const Body& otherwise = {});
  /// Repeats `body`, which assigns `carried` last and ends by `leave_if`, unless `enter` is false.
  void loop(Operand enter, const Operands& carried, const Body& body, bool may_unroll = true);
  void leave_if(Operand condition);
  /// Runs `body(i)` for i = start, start + step ... below `stop`, as signed 32-bit numbers, and keeps the loop rolled.
  void count(Operand start, Operand stop, int step, const Operands& carried, const std::function<void(Operand)>& body);

  /// The block being built. It stays open while blocks nested in it are built.
  BlockId scope() const { return scopes_.back().block; }
  bool is_open(BlockId block) const { return open_[block]; }
  /// Runs `body` in an enclosing block, so that what it emits comes before the construct being built.
  void in_scope(BlockId block, const Body& body);

  // ---- Shared memory

  BufferId new_buffer(int bytes, int alignment = 16, bool is_permanent = false);
  Operand buffer_address(BufferId buffer);
  void mark(const Access& access);
  /// Runs `body`, whose code only some threads may reach. Its global accesses get barriers before and after, not
  /// inside.
  void divergent(const Body& body);
  bool is_divergent() const { return is_divergent_; }
  void barrier() { append({.kind = Instruction::Kind::Barrier, .has_effect = true}, scope()); }

  // ---- Integers of 32 and 64 bits; the logic and `select` also take the narrower widths

  /// The bits that can be set in `value`.
  uint64_t possible_bits(Operand value) const;
  Operand with_possible_bits(Operand value, uint64_t bits);
  bool is_non_negative(Operand value) const { return possible_bits(value) >> (bit_count(value.width) - 1) == 0; }

  Operand add(Operand a, Operand b);
  Operand sub(Operand a, Operand b);
  Operand mul(Operand a, Operand b);
  Operand mul(Operand a, int64_t factor) { return mul(a, constant(a.width, factor)); }
  Operand divide(Operand a, Operand b, bool is_signed);
  Operand remainder(Operand a, Operand b, bool is_signed);
  /// The unsigned quotient and remainder, of 32 bits. Cheaper than `divide` where several share the divisor.
  std::pair<Operand, Operand> divide_by_inverse(Operand a, Operand b);
  Operand shift_right(Operand a, int count);
  Operand bit_and(Operand a, Operand b);
  Operand bit_and(Operand a, int64_t mask) { return bit_and(a, constant(a.width, mask)); }
  Operand bit_or(Operand a, Operand b);
  Operand bit_xor(Operand a, Operand b);
  Operand compare(ir::Predicate predicate, Operand a, Operand b);
  Operand select(Operand condition, Operand if_true, Operand if_false);
  /// From B32 to B64.
  Operand widen(Operand a, bool is_signed);
  Operand to_64_bits(Operand a) { return a.width == Width::B64 ? a : widen(a, true); }
  /// The low and the high word of a B64.
  std::pair<Operand, Operand> halves(Operand a);
  /// From B64 to B32.
  Operand low_word(Operand a);
  /// `pointer + index * size`, for a signed index.
  Operand offset_pointer(Operand pointer, Operand index, int size);

  // ---- Elements narrower than a register

  /// A B32 with the value of an element of 1, 8, 16 or 32 bits.
  Operand extend(Operand element, int bits, bool is_signed);
  /// The low `bits` bits of a B32, as an element.
  Operand narrow(Operand word, int bits);
  /// Elements of `bits` bits in memory order, in as few registers as hold them: a B16 for up to two bytes, otherwise
  /// B32s, or B64s for 64-bit elements. Predicates become bytes.
  Operands pack(OperandList elements, int bits);
  /// The first `count` elements of packed registers.
  Operands unpack(OperandList packed, int bits, size_t count);

 private:
  struct Scope {
    BlockId block;
    bool is_loop;
  };
  struct RegisterInfo {
    uint32_t depth = 0;  ///< Of the scope in which its value is set.
    uint64_t possible = ~uint64_t{0};
    /// For a narrow element that was unpacked: from which B32 and which byte of it. For a B64: the B32 that it
    /// sign-extends.
    uint32_t word = 0;
    int byte = 0;
  };
  struct Numbered {
    uint64_t hash = 0;
    uint32_t instruction = 0;
    BlockId block = 0;
  };
  struct TextHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  uint32_t intern(std::string_view opcode);
  Operand new_register(Width width, uint32_t depth);
  Operand legalize(Operand operand, uint32_t opcode);
  void emit(std::string_view opcode, OperandList results, OperandList operands, Operand guard, bool has_effect);
  uint32_t append(Instruction instruction, BlockId block);
  BlockId new_block();
  void build_block(BlockId block, bool is_loop, const Body& body);
  uint32_t home_depth(OperandList operands) const;
  Numbered& numbering_slot(uint64_t hash, uint32_t opcode, OperandList operands);
  void grow_numbering();

  Operand commutative(const char* mnemonic, Operand a, Operand b);
  Operand predicate_logic(const char* opcode, Operand a, Operand b, Operand neutral);
  Operand pack_pair(Operand low, Operand high, int bits);
  Operand pack_word(OperandList elements, int bits);
  /// A B32 that holds a narrow element, and the byte at which it starts.
  std::pair<Operand, int> locate(Operand element);
  Operand part_of(Operand word, int byte, int bits);

  Program program_;
  std::vector<Scope> scopes_;
  std::vector<bool> open_;
  std::vector<RegisterInfo> registers_;
  std::unordered_map<std::string, uint32_t, TextHash, std::equal_to<>> opcode_ids_;
  std::vector<Numbered> numbering_;
  size_t numbered_count_ = 0;
  std::vector<Operand> buffer_addresses_;
  ir::LocationId location_ = 0;
  bool is_divergent_ = false;
};

}  // namespace tilec::gpu::thread
