#pragma once

// Happens-before inside a block, as vector clocks.
//
// An agent is anything that touches shared memory in its own order: a thread, or a stream of asynchronous work. Each
// counts time in its own way. A thread's time moves on when it synchronises; a stream's with each piece of work issued.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "sim/ptx/program.h"

namespace tilec::sim {

using Agent = uint16_t;
using Time = uint32_t;

/// The agents that each warp has besides its 32 threads. Those of mbarriers follow the last warp's.
enum class WarpAgent : uint8_t {
  AllLanes = kLanes,  ///< Stands for all of its threads at once, which makes the usual check one comparison.
  Copies,             ///< cp.async
  BulkStores,
  Wgmmas,  ///< Those of a warp group belong to its first warp. Also tcgen05.mma.
  TensorLoads,
  TensorStores,
};
inline constexpr int kAgentsPerWarp = kLanes + 6;

constexpr Agent thread_agent(int warp, int lane) { return static_cast<Agent>(warp * kAgentsPerWarp + lane); }
constexpr Agent warp_agent(int warp, WarpAgent which) { return thread_agent(warp, static_cast<int>(which)); }

/// For each agent, the time up to which its accesses are in the past.
class VectorClock {
 public:
  Time operator[](Agent agent) const { return agent < times_.size() ? times_[agent] : 0; }

  void raise(Agent agent, Time time) {
    if (agent >= times_.size()) times_.resize(agent + 1);
    times_[agent] = std::max(times_[agent], time);
  }

  /// Sets some threads of a warp to its present time. `is_whole` says that they are all that it has.
  void raise_lanes(int warp, Mask lanes, bool is_whole, Time time);

  void join(const VectorClock& other);
  void meet(const VectorClock& other);
  void clear() { times_.clear(); }

 private:
  std::vector<Time> times_;
};

/// What a warp, or a barrier, knows to have happened.
struct Knowledge {
  VectorClock ordered;
  VectorClock fenced;  ///< The part of the past that a fence.proxy.async has also covered.

  void join(const Knowledge& other) {
    ordered.join(other.ordered);
    fenced.join(other.fenced);
  }
  void clear() {
    ordered.clear();
    fenced.clear();
  }
};

}  // namespace tilec::sim
