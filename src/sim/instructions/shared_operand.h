#pragma once

// How wgmma and tcgen05.mma find an operand in shared memory.

#include "sim/instructions/fragments.h"
#include "sim/machine/shared_memory.h"

namespace tilec::sim {

inline constexpr int kBytesAlongK = 32;

/// A matrix descriptor: where each 16-byte chunk of an operand is.
class MatrixDescriptor {
 public:
  explicit MatrixDescriptor(uint64_t bits)
      : start_(field(bits, 0)),
        leading_(field(bits, 16)),
        stride_(field(bits, 32)),
        base_offset_((bits >> 49) & 7),
        swizzle_bytes_(bits >> 62 == 0 ? 0 : 256 >> (bits >> 62)) {}

  /// With K innermost: one of the two chunks of a line.
  uint32_t k_major(uint32_t line, uint32_t chunk) const {
    if (swizzle_bytes_ == 0) return place(line / 8 * stride_ + line % 8 * kChunk + chunk * leading_);
    return place(line / 8 * stride_ + line % 8 * swizzle_bytes_ + chunk * kChunk);
  }

  /// With M or N innermost: the chunk that holds lines 8 * chunk onward, at one k.
  uint32_t mn_major(uint32_t chunk, uint32_t k) const {
    if (swizzle_bytes_ == 0) return place(chunk * stride_ + k / 8 * leading_ + k % 8 * kChunk);
    const uint32_t per_row = swizzle_bytes_ / kChunk;
    return place(chunk / per_row * leading_ + chunk % per_row * kChunk + k / 8 * stride_ + k % 8 * swizzle_bytes_);
  }

  uint32_t swizzle_bytes() const { return swizzle_bytes_; }

 private:
  static constexpr uint32_t kChunk = SharedMemory::kGranule;

  static uint32_t field(uint64_t bits, int start) { return ((bits >> start) & 0x3FFF) << 4; }

  uint32_t place(uint32_t offset) const {
    const uint32_t address = start_ + offset;
    return swizzle_bytes_ == 0 ? address
                               : address ^ (((address >> 7) - base_offset_) * kChunk & (swizzle_bytes_ - kChunk));
  }

  uint32_t start_;
  uint32_t leading_;
  uint32_t stride_;
  uint32_t base_offset_;
  uint32_t swizzle_bytes_;
};

void read_shared(Multiplicand& matrix, int lines, const Accessor& accessor, const MatrixDescriptor& descriptor,
                 bool is_mn_major);

}  // namespace tilec::sim
