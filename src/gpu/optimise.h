#pragma once

#include "gpu/compile.h"

namespace tilec::gpu {

/// Runs the passes on a function as the front end left it, so that it can be planned and lowered.
void optimise(ir::Function& function, const Options& options, Kernel& kernel);

/// See make_persistent.
ir::Function persistent_form(const ir::Function& optimised, const Options& options);

}  // namespace tilec::gpu
