#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "gpu/optimisations.h"
#include "runtime/footprint.h"

namespace tilec::runtime {

/// What `tilec tune` found fastest for a kernel, at one size of launch.
struct Winner {
  int num_warps = 4;
  int num_stages = 3;
  int max_registers = 0;
  gpu::Optimisations optimisations;
  uint64_t programs = 0;
  uint64_t bytes = 0;
};

/// Of the storages whose extents are known.
inline uint64_t bytes_of(Footprints footprints) {
  uint64_t bytes = 0;
  for (const Footprint& footprint : footprints) bytes += footprint.span != 0 ? footprint.end - footprint.begin : 0;
  return bytes;
}

/// The place, counted from 1, of the winner nearest in size and within a factor of 2. 0 if there is none.
inline size_t nearest_winner(std::span<const Winner> winners, uint64_t programs, uint64_t bytes) {
  const auto ratio = [](uint64_t a, uint64_t b) {
    return static_cast<double>(std::max(a, b) + 1) / static_cast<double>(std::min(a, b) + 1);
  };
  size_t nearest = 0;
  double least = 2;
  for (size_t i = 0; i < winners.size(); ++i) {
    const double distance = std::max(ratio(winners[i].programs, programs), ratio(winners[i].bytes, bytes));
    if (distance > least) continue;
    least = distance;
    nearest = i + 1;
  }
  return nearest;
}

}  // namespace tilec::runtime
