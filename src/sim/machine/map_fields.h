#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "sim/tensor_map.h"

namespace tilec::sim {

inline constexpr int kMostAxes = 5;

/// The bytes of a TensorMap. As on the GPU, a kernel may start from zeros and set the fields one at a time.
struct MapFields {
  uint64_t address;
  std::array<uint64_t, kMostAxes - 1> byte_strides;
  std::array<uint32_t, kMostAxes> last_indices;  ///< Each extent less one.
  std::array<uint32_t, kMostAxes> box;           ///< For im2col, the channels and the pixels.
  std::array<int16_t, kMostAxes - 2> lower_corner;
  std::array<int16_t, kMostAxes - 2> upper_corner;
  std::array<uint8_t, kMostAxes> element_strides;
  uint8_t last_axis;
  MapElement element;
  uint8_t swizzle_bytes;
  uint8_t fill_nan;
  uint8_t is_im2col;

  int rank() const { return last_axis + 1; }
  int64_t extent(int axis) const { return int64_t{last_indices[axis]} + 1; }
  /// The width of an element in global memory.
  int element_bits() const;
  /// The bytes that one row of the box takes in shared memory.
  int64_t row_bytes() const { return int64_t{box[0]} * (element == MapElement::U4Unpacked ? 8 : element_bits()) / 8; }

  /// The first of the driver's rules that it breaks, with the value; empty if there is none.
  std::string broken_rule() const;
};
static_assert(sizeof(MapFields) <= sizeof(TensorMap));

}  // namespace tilec::sim
