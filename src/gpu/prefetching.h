#pragma once

#include "gpu/compile.h"

namespace tilec::gpu {

/// Loads an iteration ahead, into registers, what a loop would otherwise wait for in every iteration.
bool prefetch_into_registers(ir::Function& function, const Options& options, std::vector<Remark>& remarks);

}  // namespace tilec::gpu
