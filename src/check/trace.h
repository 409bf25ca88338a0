#pragma once

#include <vector>

#include "check/finding.h"
#include "check/regions.h"

namespace tilec::check {

/// How one lane's address in `access` came about: the source expressions that went into it, with their values.
/// The values that feed addresses must have been retained.
std::vector<TraceEntry> trace_address(const cpu::Program& program, const Regions& regions, const ir::Op& access,
                                      int lane);

}  // namespace tilec::check
