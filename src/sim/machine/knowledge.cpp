#include "sim/machine/knowledge.h"

#include "sim/machine/lanes.h"

namespace tilec::sim {

void VectorClock::raise_lanes(int warp, Mask lanes, bool is_whole, Time time) {
  raise(warp_agent(warp, WarpAgent::AllLanes), is_whole ? time : 0);
  for (const int lane : EachLane(lanes)) times_[thread_agent(warp, lane)] = time;
}

void VectorClock::join(const VectorClock& other) {
  if (times_.size() < other.times_.size()) times_.resize(other.times_.size());
  for (size_t agent = 0; agent < other.times_.size(); ++agent) {
    times_[agent] = std::max(times_[agent], other.times_[agent]);
  }
}

void VectorClock::meet(const VectorClock& other) {
  times_.resize(std::min(times_.size(), other.times_.size()));
  for (size_t agent = 0; agent < times_.size(); ++agent) times_[agent] = std::min(times_[agent], other.times_[agent]);
}

}  // namespace tilec::sim
