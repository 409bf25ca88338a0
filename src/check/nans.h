#pragma once

#include <map>
#include <vector>

#include "check/reporter.h"

namespace tilec::check {

/// Labels each NaN with the operation and the lane that first made it, and reports those that are written to memory.
class NanTracker {
 public:
  explicit NanTracker(Reporter& reporter) : reporter_(reporter) {}

  /// Once the results of `op` have their other labels.
  void label_results(cpu::Program& program, const ir::Op& op);
  void check_write(cpu::Program& program, const ir::Op& op, const cpu::Access& access);

 private:
  /// Each result that has made a NaN owns a stretch of indices, one for each lane. Earlier ones are higher, so they
  /// win.
  struct Origin {
    const ir::Op* op;
    ir::Value result;
  };

  uint32_t first_index(const cpu::Program& program, const ir::Op& op, ir::Value result);

  Reporter& reporter_;
  std::map<uint32_t, Origin> origins_;  ///< By first index.
  std::map<ir::Value, uint32_t> first_indices_;
};

}  // namespace tilec::check
