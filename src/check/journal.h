#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "check/tensor.h"
#include "cpu/access.h"

namespace tilec::check {

/// The bytes that a launch has overwritten, so that it can be undone however large its tensors are.
class Journal {
 public:
  /// What is written to the storages of `kept` stays.
  explicit Journal(std::span<const Tensor> kept) : kept_(kept) {}

  /// Call it before the access writes.
  void record(const cpu::Access& access) {
    for (const cpu::Run& run : access.runs()) {
      const auto holds = [&](const Tensor& each) { return run.address - each.storage.address < each.storage.bytes; };
      if (std::ranges::any_of(kept_, holds)) continue;
      const std::byte* memory = cpu::memory_at(run.address);
      entries_.push_back({run.address, access.bytes_of(run)});
      bytes_.insert(bytes_.end(), memory, memory + access.bytes_of(run));
    }
  }

  void undo() {
    for (; !entries_.empty(); entries_.pop_back()) {
      const auto first = bytes_.end() - static_cast<ptrdiff_t>(entries_.back().bytes);
      std::copy(first, bytes_.end(), cpu::memory_at(entries_.back().address));
      bytes_.erase(first, bytes_.end());
    }
  }

 private:
  struct Entry {
    uint64_t address;
    uint64_t bytes;
  };

  std::span<const Tensor> kept_;
  std::vector<Entry> entries_;
  std::vector<std::byte> bytes_;
};

}  // namespace tilec::check
