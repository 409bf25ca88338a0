#pragma once

#include <vector>

#include "runtime/executable.h"
#include "sim/simulator.h"

namespace tilec::runtime {

struct ThreadCheck {
  std::vector<sim::Fault> faults;
  bool is_finished = false;  ///< Otherwise the last fault ended the launch.
};

/// Runs a thread-level kernel in the simulator, and collects what it does wrong.
ThreadCheck check_threads(Executable& executable, const cpu::Launch& launch, Footprints footprints);

}  // namespace tilec::runtime
