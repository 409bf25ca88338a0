#pragma once

// A scalar is one number for the whole program, except where inline assembly or a volatile load gives each thread its
// own. Libraries signal between GPUs that way, as in `if thread_id < world_size`.

#include "analysis/uses.h"

namespace tilec::analysis {

/// The inline assembly by whose scalar result one of the values may differ between threads, or null.
const ir::Op* thread_behind(const ir::Function& function, const Uses& uses, const ir::Values& values);

/// Whether threads may take different ways through an If, a For or a While. Not where it has a dot or a barrier, which
/// need them all.
bool may_diverge(const ir::Function& function, const Uses& uses, const ir::Op& op);

}  // namespace tilec::analysis
