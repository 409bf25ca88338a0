#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace tilec::cpu {

/// Elements that are neighbours in memory. Their lanes, or row-major positions in the tile, are Access::lane_step
/// apart.
struct Run {
  uint64_t address;
  int32_t lane;
  int32_t count;
};

/// The memory that one execution of a load, store or atomic touches. Masked-off lanes are in no run.
class Access {
 public:
  void reset(int element_bytes, int lane_step = 1);

  /// Appends elements, to the last run if they continue it.
  void add(uint64_t address, int lane, int count) {
    const uint64_t end = address + static_cast<uint64_t>(count) * element_bytes_;
    if (!runs_.empty() && address == last_end_ && lane == runs_.back().lane + runs_.back().count * lane_step_) {
      runs_.back().count += count;
    } else {
      runs_.push_back({address, lane, count});
    }
    last_end_ = end;
    lowest_ = std::min(lowest_, address);
    end_ = std::max(end_, end < address ? ~uint64_t{0} : end);
    active_lanes_ += count;
  }

  /// Moves the elements for which `rejects(address, lane)` holds from runs() to dropped().
  template <class Rejects>
  void drop_if(const Rejects& rejects) {
    std::vector<Run> all;
    all.swap(runs_);
    clear_totals();
    for (const Run& run : all) {
      for (int i = 0; i < run.count; ++i) {
        if (rejects(address_at(run, i), lane_at(run, i))) {
          dropped_.push_back(lane_at(run, i));
        } else {
          add(address_at(run, i), lane_at(run, i), 1);
        }
      }
    }
  }

  const std::vector<Run>& runs() const { return runs_; }
  /// Lanes that were refused. They load zero and store nothing.
  const std::vector<int>& dropped() const { return dropped_; }
  int element_bytes() const { return element_bytes_; }
  int lane_step() const { return lane_step_; }
  int active_lanes() const { return active_lanes_; }
  /// The range of addresses that holds every run.
  uint64_t lowest() const { return lowest_; }
  uint64_t end() const { return end_; }

  uint64_t bytes_of(const Run& run) const { return static_cast<uint64_t>(run.count) * element_bytes_; }
  uint64_t address_at(const Run& run, int index) const {
    return run.address + static_cast<uint64_t>(index) * element_bytes_;
  }
  int lane_at(const Run& run, int index) const { return run.lane + index * lane_step_; }

 private:
  void clear_totals() {
    lowest_ = ~uint64_t{0};
    end_ = 0;
    active_lanes_ = 0;
  }

  std::vector<Run> runs_;
  std::vector<int> dropped_;
  int element_bytes_ = 1;
  int lane_step_ = 1;
  int active_lanes_ = 0;
  uint64_t lowest_ = 0;
  uint64_t end_ = 0;
  uint64_t last_end_ = 0;
};

inline void Access::reset(int element_bytes, int lane_step) {
  runs_.clear();
  dropped_.clear();
  clear_totals();
  element_bytes_ = element_bytes;
  lane_step_ = lane_step;
}

/// The host memory at an address that lies in a live storage.
template <class T = std::byte>
T* memory_at(uint64_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace tilec::cpu
