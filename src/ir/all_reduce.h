#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "support/bits.h"

namespace tilec::ir {

/// Which threads an AllReduce combines. With u = thread - thread_offset, those that share both u / threads and
/// u % scale; threads before the offset or after the last whole group keep their value.
struct AllReduceShape {
  enum class Strategy : uint8_t { WithinWarp, AcrossWarps, ThroughScratch };
  static constexpr int kWarp = 32;

  int threads = 1;
  int scale = 1;
  int thread_offset = 0;
  int scratch_offset = 0;  ///< In elements.

  static AllReduceShape from_dims(const std::vector<int>& dims) { return {dims[0], dims[1], dims[2], dims[3]}; }
  std::vector<int> dims() const { return {threads, scale, thread_offset, scratch_offset}; }

  /// Shuffles serve groups that are powers of two and line up with the warps.
  Strategy strategy() const {
    if (!is_power_of_two(threads) || thread_offset % std::min(threads, kWarp) != 0) return Strategy::ThroughScratch;
    return threads <= kWarp ? Strategy::WithinWarp : Strategy::AcrossWarps;
  }

  /// The threads of a block that are in a whole group.
  int taking_part(int block_threads) const { return (block_threads - thread_offset) / threads * threads; }

  /// The elements of scratch that it uses, from `scratch_offset` on.
  int scratch_elements(int block_threads) const {
    if (strategy() == Strategy::WithinWarp || threads == scale) return 0;
    const int count = taking_part(block_threads);
    return strategy() == Strategy::AcrossWarps ? count / kWarp * std::min(scale, kWarp) : count;
  }
};

}  // namespace tilec::ir
