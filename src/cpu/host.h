#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "cpu/executor.h"

namespace tilec::cpu {

/// A set of storages, with those that overlap merged.
class MemoryMap {
 public:
  MemoryMap() = default;
  explicit MemoryMap(std::vector<Storage> storages);

  /// The storage that holds the byte at `address`, or null.
  const Storage* find(uint64_t address) const;
  /// Whether one storage holds all of [begin, end).
  bool holds(uint64_t begin, uint64_t end) const;
  std::span<const Storage> storages() const { return storages_; }

 private:
  std::vector<Storage> storages_;
};

/// The memory and the callbacks of one launch, shared by its threads.
class Host {
 public:
  explicit Host(const Launch& launch);

  const Launch& launch() const { return launch_; }

  /// The storages that are known so far.
  const MemoryMap& memory() const { return asked_.load(std::memory_order_acquire) ? all_memory_ : argument_memory_; }
  /// Every live storage, which the first call asks the host for.
  const MemoryMap& all_memory();
  /// The storage that holds `address`, asking the host if need be, or null.
  const Storage* find_storage(uint64_t address);

  void print(std::string_view lines);
  void warn(std::string_view report);
  void poll();

 private:
  const Launch& launch_;
  std::mutex callback_mutex_;
  MemoryMap argument_memory_;
  MemoryMap all_memory_;
  std::atomic<bool> asked_ = false;
};

}  // namespace tilec::cpu
