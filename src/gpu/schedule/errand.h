#pragma once

#include "gpu/schedule/plan.h"

namespace tilec::gpu {

/// What leads to `goals`, which are loads and exits: their operands, and the control flow around them. The exits are
/// part of it. There is none if that takes a tile which threads hold between them, or any effect but a plain load.
std::optional<Errand> errand_to(const Plan& plan, const std::vector<const ir::Op*>& goals);

}  // namespace tilec::gpu
