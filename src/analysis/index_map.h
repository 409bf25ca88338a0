#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

#include "ir/function.h"

namespace tilec::analysis {

/// When every extent is a power of two, each bit of an element's row-major index belongs to one axis. Changes of
/// shape then only move bits, and a set of bits is a mask.
bool has_index_bits(const ir::Shape& shape);
int index_bit_count(const ir::Shape& shape);
uint32_t axis_mask(const ir::Shape& shape, int axis);

/// The set bits of `mask`, each as a mask of its own, lowest first.
std::vector<uint32_t> bits_of(uint32_t mask);

/// A linear map over GF(2), given by the image of each input bit.
struct LinearMap {
  std::vector<uint32_t> images;

  uint32_t operator()(uint32_t input) const {
    uint32_t output = 0;
    for (; input != 0; input &= input - 1) output ^= images[std::countr_zero(input)];
    return output;
  }
  bool operator==(const LinearMap&) const = default;

  /// The inverse of a map that only reorders bits.
  LinearMap inverse_permutation() const;
  /// Drops the bits of `mask` from an index of `bit_count` bits, and closes the gaps.
  static LinearMap without(uint32_t mask, int bit_count);
};

inline bool only_moves_elements(ir::OpKind kind) {
  return kind == ir::OpKind::Broadcast || kind == ir::OpKind::Reshape || kind == ir::OpKind::Trans;
}

/// For a Broadcast, Reshape or Trans: from the index of a result element to that of the operand element it holds.
LinearMap source_index_map(const ir::Function& function, const ir::Op& op);

/// For the same operations: the operand's axis that becomes, whole and in order, this axis of the result. The axis is
/// longer than 1.
std::optional<int> source_axis(const ir::Function& function, const ir::Op& op, int axis);

}  // namespace tilec::analysis
