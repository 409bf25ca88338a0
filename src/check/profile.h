#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "check/footprint.h"
#include "cpu/executor.h"

namespace tilec::check {

/// What one operation did in the sampled programs.
struct Cost {
  int64_t bytes_loaded = 0;
  int64_t bytes_stored = 0;
  int64_t lanes = 0;
  int64_t active_lanes = 0;
  /// The 32-byte sectors that each warp's request touches, summed, and the fewest that could hold the same bytes.
  int64_t sectors = 0;
  int64_t ideal_sectors = 0;
  int64_t flops = 0;
  int64_t dot_bit_flops = 0;  ///< The flops of a Dot times the width of its operands, which decides its peak rate.
  /// The distance in bytes between neighbouring lanes, where that is constant and more than an element.
  int64_t lane_stride = 0;
  /// These two count every program, up to a limit, since contention is between programs.
  int64_t atomic_updates = 0;
  int64_t atomic_addresses = 0;
};

struct ProfileRequest {
  int threads_per_program = 128;
  /// Program numbers, x fastest, in order.
  std::vector<int64_t> sampled;
  /// Those of them whose footprints are wanted.
  std::vector<int64_t> drawn;
};

struct Profile {
  std::map<ir::LocationId, Cost> costs;
  /// For each drawn program, one for each tensor.
  std::vector<std::vector<Footprint>> footprints;
};

/// Runs a whole launch on the CPU, and counts what the sampled programs would cost on a GPU.
Profile profile(const cpu::Kernel& kernel, cpu::Launch launch, std::span<const Tensor> tensors,
                const ProfileRequest& request);

}  // namespace tilec::check
