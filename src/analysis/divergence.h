#pragma once

// A scalar is one number for the whole program, except where inline assembly gives each thread its own, or each warp
// loads it while another program writes. Libraries signal between GPUs that way, as in `if thread_id < world_size`.

#include <unordered_set>

#include "analysis/aliasing.h"
#include "analysis/uses.h"

namespace tilec::analysis {

/// The inline assembly by whose scalar result one of the values may differ between threads, or null.
const ir::Op* thread_behind(const ir::Function& function, const Uses& uses, const ir::Values& values);

/// Whether threads may take different ways through an If, a For or a While. Not where it has a dot or a barrier, which
/// need them all.
bool may_diverge(const ir::Function& function, const Uses& uses, const ir::Op& op);

/// The ids of the values that warps may see differently because another program writes their memory, and that steer
/// code in which the threads must stay together. Code with a dot is left out: it has barriers under Triton too.
std::unordered_set<uint32_t> find_racy_controls(const ir::Function& function, const Uses& uses,
                                                const Aliasing& aliasing);

}  // namespace tilec::analysis
