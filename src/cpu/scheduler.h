#pragma once

#include "cpu/executor.h"

namespace tilec::cpu {

/// Runs every program of a launch.
///
/// It starts on the calling thread, and adds threads once the launch has shown itself to be long. Each thread sets
/// aside programs that wait for others, and leaves when it has nothing else to do. The calling thread then takes turns
/// among those that are left, alone, so it can tell for certain when none of them will ever go on.
void run_grid(const Plan& plan, const Launch& launch);

}  // namespace tilec::cpu
