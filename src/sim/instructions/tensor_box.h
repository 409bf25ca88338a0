#pragma once

// Which global memory a tensor copy touches.

#include <cstdint>
#include <span>
#include <vector>

#include "sim/machine/map_fields.h"

namespace tilec::sim {

enum class TensorMode : uint8_t {
  Tile,
  FourRows,  ///< gather4 and scatter4
  Im2col,
};

/// One row of a box, along the innermost axis. Its bytes from `first` to `end` are inside the tensor.
struct BoxRow {
  uint64_t address = 0;  ///< Where its byte 0 is, or would be.
  uint32_t first = 0;
  uint32_t end = 0;
};

/// The rows in the order in which they lie in shared memory. `offsets` are those of im2col.
std::vector<BoxRow> box_rows(const MapFields& map, TensorMode mode, std::span<const int64_t> coordinates,
                             std::span<const int64_t> offsets);

/// Where a swizzle of 32, 64 or 128 bytes, or none, puts the 16-byte chunk whose plain shared address this is.
constexpr uint32_t swizzle(uint32_t address, uint32_t swizzle_bytes) {
  return swizzle_bytes == 0 ? address : address ^ ((address >> 3) & (swizzle_bytes - 16));
}

}  // namespace tilec::sim
