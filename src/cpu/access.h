#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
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
  [[gnu::always_inline]] void add(uint64_t address, int lane, int count) {
    const uint64_t end = address + static_cast<uint64_t>(count) * element_bytes_;
    if (address == last_end_ && run_count_ > 0 && lane == lane_at(runs_[run_count_ - 1], runs_[run_count_ - 1].count)) {
      runs_[run_count_ - 1].count += count;
    } else {
      if (run_count_ == runs_.size()) runs_.resize(2 * run_count_ + 16);
      runs_[run_count_++] = {address, lane, count};
    }
    last_end_ = end;
    lowest_ = std::min(lowest_, address);
    end_ = std::max(end_, end < address ? ~uint64_t{0} : end);
    active_lanes_ += count;
  }

  /// Sets the runs from an address for each lane. `mask` may be null.
  void scatter(const uint64_t* addresses, const uint8_t* mask, int count);

  /// Moves the elements for which `rejects(address, lane)` holds from runs() to dropped().
  template <class Rejects>
  void drop_if(const Rejects& rejects) {
    const std::vector<Run> all(runs().begin(), runs().end());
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

  std::span<const Run> runs() const { return {runs_.data(), run_count_}; }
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
    run_count_ = 0;
    lowest_ = ~uint64_t{0};
    end_ = 0;
    active_lanes_ = 0;
  }

  std::vector<Run> runs_;  ///< It only grows, so that adding a run is a plain store.
  size_t run_count_ = 0;
  std::vector<int> dropped_;
  int element_bytes_ = 1;
  int lane_step_ = 1;
  int active_lanes_ = 0;
  uint64_t lowest_ = 0;
  uint64_t end_ = 0;
  uint64_t last_end_ = 0;
};

/// The host memory at an address that lies in a live storage.
template <class T = std::byte>
T* memory_at(uint64_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace tilec::cpu
