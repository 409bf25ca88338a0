#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/index_map.h"

namespace tilec::gpu {

using analysis::LinearMap;
using IndexBits = std::vector<uint32_t>;

inline constexpr int kLaneBits = 5;

/// Where a tile's elements live: a linear map over GF(2) from the bits of a register number and a thread number to
/// the element's row-major index. Each bit maps to one index bit, or to 0 where the data is replicated.
///
/// Because it speaks of the flat index, a reshape does not change a layout, and a transpose, a broadcast or a
/// reduction only maps its bits.
struct Layout {
  LinearMap registers;
  LinearMap threads;  ///< The five lane bits, then the warp bits.

  /// Every thread holds element 0: the layout of a scalar.
  static Layout uniform(int thread_bits) { return {{}, {IndexBits(thread_bits)}}; }
  /// Deals the index bits out in order: `vector_bits` to registers, then lanes, then warps, and the rest to registers.
  static Layout blocked(const IndexBits& order, int vector_bits, int thread_bits);

  int register_count() const { return 1 << registers.images.size(); }
  int thread_bits() const { return static_cast<int>(threads.images.size()); }

  /// The index bits that registers, lanes or warps tell apart.
  uint32_t register_mask() const;
  uint32_t lane_mask() const;
  uint32_t warp_mask() const;
  /// The bits of the thread number that hold copies.
  uint32_t replica_bits() const;

  /// The register that holds the element with these index bits; bits that are not register bits are ignored.
  int register_of(uint32_t index) const;
  /// The position of `index_bit` among the thread bits, or -1.
  int thread_bit_of(uint32_t index_bit) const;

  Layout mapped(const LinearMap& map) const;
  /// Without the registers that would hold copies.
  Layout compact() const;
  Layout without_registers(uint32_t mask) const;
  /// With these register bits first, in this order.
  Layout with_leading_registers(const IndexBits& bits) const;
  /// Gives each bit of `mask` that is not placed yet to a register.
  Layout covering(uint32_t mask) const;
  /// For a reduction along `mask`: the lanes that it would leave holding copies take over the highest register bits.
  Layout scattered(uint32_t mask) const;
  /// Each of these index bits in which threads differ changes places with the last register bit that is not among them.
  Layout with_registers(uint32_t mask) const;

  /// Such as "regs[1.0 1.1] lanes[1.2 0.0 -] warps[]", where 1.2 is bit 2 of axis 1.
  std::string to_string(const ir::Shape& shape) const;

  bool operator==(const Layout&) const = default;
};

uint32_t mask_of(const IndexBits& bits);

}  // namespace tilec::gpu
