#pragma once

// What mma and wgmma share: how matrices lie in the registers of a warp, and the product itself.
//
// Lane l is thread l % 4 of group l / 4. A register of A or B holds e elements, consecutive along K:
//   A, register r: row group + 8 * (r % 2), from k = (4 * (r / 2) + thread) * e
//   B, register r: column group, from k = (4 * r + thread) * e
//   C and D, element i: row group + 8 * (i / 2 % 2), column 8 * (i / 4) + 2 * thread + i % 2

#include <bitset>
#include <cstddef>
#include <span>
#include <vector>

#include "sim/machine/warp.h"
#include "sim/ptx/decoder.h"

namespace tilec::sim {

struct Shape {
  int m = 0;
  int n = 0;
  int k = 0;
};

/// Takes a suffix such as .m16n8k16.
Shape decode_shape(Decoder& decoder);

/// Takes `.sync` and `.aligned`, and makes the instruction need its whole warp.
void decode_aligned(Decoder& decoder);

/// Whether the tensor cores multiply `a` by `b` into an accumulator of type `d`, f64 aside.
bool are_mma_types(Type d, Type a, Type b);

/// Takes `.block_scale` and the suffix that says how many scales a line of `k` elements has.
int decode_scale_count(Decoder& decoder, int k);

/// Throws Fault unless all 32 lanes are there.
void require_whole_warp(Warp& warp, Mask mask);

/// The type of the registers that hold elements of `type`.
inline Type register_type(Type type) { return type == Type::F64 ? Type::B64 : Type::B32; }

/// How many registers of each lane hold a matrix of this many elements.
inline int fragment_registers(int elements, Type type) {
  return elements * bits_of(type) / bits_of(register_type(type)) / kLanes;
}

/// A or B, as lines along K: the rows of A or the columns of B. A double holds every type's values exactly.
class Multiplicand {
 public:
  Multiplicand(int lines, int k, Type type) : k_(k), type_(type), values_(static_cast<size_t>(lines) * k) {}

  int k() const { return k_; }
  const double* line(int index) const { return &values_[static_cast<size_t>(index) * k_]; }

  /// Sets `count` elements from their bytes. Each is one further along K, or else one line further.
  void set(int line, int k, bool runs_along_k, const void* bytes, int count);
  void negate();
  /// Multiplies `count` equal parts of a line by the low bytes of `scales`, which are ue8m0 or else ue4m3.
  void scale(int line, uint32_t scales, int count, bool are_exponents);
  void mark_undefined(int line, const Origin& origin);
  bool is_undefined(int line) const { return undefined_lines_[line]; }
  const Origin& origin() const { return origin_; }

  void read_a(Warp& warp, std::span<const Operand> registers, int first_row);
  void read_b(Warp& warp, std::span<const Operand> registers);

 private:
  void read_register(Warp& warp, const Operand& source, int first_line, int quarter);

  int k_;
  Type type_;
  std::vector<double> values_;
  std::bitset<256> undefined_lines_;
  Origin origin_;
};

/// The bits of `start` plus the product of two lines, in the instruction's type.
uint64_t add_product(const Instruction& instruction, const Multiplicand& a, int row, const Multiplicand& b, int column,
                     uint64_t start);

/// Sets the registers `d` to the product of B with the rows of A from `first_row`, plus `c` unless that is empty.
/// The instruction gives the accumulator's type, and whether integers saturate. Floats are rounded once.
void multiply_accumulate(Warp& warp, const Instruction& instruction, const Multiplicand& a, int first_row,
                         const Multiplicand& b, std::span<const Operand> c, std::span<const Operand> d);

}  // namespace tilec::sim
