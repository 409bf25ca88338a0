#pragma once

#include <unordered_set>

#include "gpu/schedule/plan.h"

namespace tilec::gpu {

/// Some loads of a loop's body, and the part of the body that they depend on.
class ProducerSlice {
 public:
  ProducerSlice(const Plan& plan, const ir::Op& loop) : plan_(&plan), loop_(&loop) {}

  /// Adds a load that comes before those already added. If it cannot run ahead, changes nothing and says why.
  const char* add(const ir::Op& load);
  /// Whether an added load needs this operation's result.
  bool needs(const ir::Op& op) const { return ops_.contains(&op); }
  bool is_empty() const { return loads_.empty(); }

  RingSchedule finish(int slots) const;

  /// Why nothing in this loop can run ahead, or null.
  static const char* obstacle_in(const ir::Op& loop);

 private:
  bool include_sources(const ir::Op& load);
  bool can_run_ahead(const ir::Op& op) const;

  const Plan* plan_;
  const ir::Op* loop_;
  std::vector<const ir::Op*> loads_;
  std::unordered_set<const ir::Op*> ops_;
  std::unordered_set<uint32_t> values_;
};

}  // namespace tilec::gpu
