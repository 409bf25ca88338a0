#include "cpu/access.h"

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
  for (int lane = 0; lane < count;) {
    const int first = lane++;
    if (mask != nullptr && mask[first] == 0) continue;
    while (lane < count && addresses[lane] == addresses[lane - 1] + bytes && (mask == nullptr || mask[lane] != 0))
      ++lane;
    *next++ = {addresses[first], first, lane - first};
    lowest = std::min({lowest, addresses[first], addresses[lane - 1]});
    highest = std::max({highest, addresses[first], addresses[lane - 1]});
    active += lane - first;
  }
  run_count_ = next - runs_.data();
  lowest_ = lowest;
  end_ = std::max(highest + bytes, highest);
  active_lanes_ = active;
}

}  // namespace tilec::cpu
