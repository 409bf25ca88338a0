#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "sim/simulator.h"

namespace tilec::sim {

/// The ranges of host memory that one launch may touch. Safe to use from many threads.
class GlobalMemory {
 public:
  using Finder = std::function<std::optional<MemoryRange>(uint64_t)>;

  GlobalMemory(std::vector<MemoryRange> ranges, Finder finder)
      : ranges_(std::move(ranges)), finder_(std::move(finder)) {}

  /// A range that holds the whole access and allows it, or null. It lasts as long as this object.
  const MemoryRange* find(uint64_t address, uint64_t size, bool is_write);

  /// The address, and where it lies against the nearest range.
  std::string describe(uint64_t address) const;

 private:
  std::vector<MemoryRange> ranges_;
  Finder finder_;
  std::mutex found_mutex_;
  std::deque<MemoryRange> found_;
};

}  // namespace tilec::sim
