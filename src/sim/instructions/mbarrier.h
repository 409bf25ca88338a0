#pragma once

#include <cstdint>

#include "sim/machine/block.h"

namespace tilec::sim {

/// The mbarrier at a shared address, which these lanes are about to use. Throws Fault unless it is initialised, intact,
/// and its initialisation is in their past.
Mbarrier& use_mbarrier(Warp& warp, uint32_t address, Mask lanes);

/// Changes what the present phase still expects, and moves to the next phase if that is then nothing.
void update_mbarrier(Warp& warp, uint32_t address, int arrivals, int64_t bytes);

}  // namespace tilec::sim
