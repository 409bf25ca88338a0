#include "cpu/access.h"

#include <utility>

namespace tilec::cpu {

void Access::reset(int element_bytes, int lane_step) {
  dropped_.clear();
  clear_totals();
  element_bytes_ = element_bytes;
  lane_step_ = lane_step;
}

void Access::scatter(const uint64_t* addresses, const uint8_t* mask, int count) {
  if (std::ssize(runs_) < count) runs_.resize(count);
  // The totals are in locals, since stores to the runs could alias the members.
  const uint64_t bytes = element_bytes_;
  Run* next = runs_.data();
  uint64_t lowest = ~uint64_t{0};
  uint64_t highest = 0;
  int active = 0;
  const int step = lane_step_;
  for (int column = 0; column < step; ++column) {
    for (int lane = column; lane < count;) {
      const int first = std::exchange(lane, lane + step);
      if (mask != nullptr && mask[first] == 0) continue;
      int length = 1;
      uint64_t last = addresses[first];
      for (; lane < count && addresses[lane] == last + bytes && (mask == nullptr || mask[lane] != 0); lane += step) {
        last += bytes;
        ++length;
      }
      *next++ = {addresses[first], first, length};
      lowest = std::min({lowest, addresses[first], last});
      highest = std::max({highest, addresses[first], last});
      active += length;
    }
  }
  run_count_ = next - runs_.data();
  lowest_ = lowest;
  end_ = std::max(highest + bytes, highest);
  active_lanes_ = active;
}

}  // namespace tilec::cpu
