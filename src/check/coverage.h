#pragma once

#include <cstdint>
#include <vector>

#include "ir/function.h"

namespace tilec::check {

/// Something that has happened in the source whenever a certain probe has run.
struct CoverageEvent {
  uint32_t probe = 0;
  ir::LocationId statement = 0;
  /// The statement is an `if` whose condition was false, or a loop that ran out. Otherwise it was just reached.
  bool is_skip = false;
};

/// Replaces the marks that the front end leaves for coverage by one probe for each straight run of them, numbered from
/// 0 in the order of the events. See cpu/probes.h. Without marks it changes nothing.
std::vector<CoverageEvent> place_probes(ir::Function& function);

/// A copy in which each probe stores 1 to its own byte of a new last parameter, as code for a GPU needs.
ir::Function with_probes_as_stores(const ir::Function& function);

ir::Function without_probes(const ir::Function& function);

}  // namespace tilec::check
