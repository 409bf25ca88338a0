#pragma once

#include "gpu/compile.h"

namespace tilec::gpu {

/// Replaces wrapping and clamping by masks, where that changes no result and speeds up a load in a loop. Returns
/// whether anything changed.
bool mask_edges(ir::Function& function, const Options& options, std::vector<Remark>& remarks);

/// For the shortcuts that no launch has settled (see analysis::Shortcut), tests their conditions in the kernel and
/// gives the rest of their block a second path, if that widens an access or lets a hinted load use the copy engine. The
/// assembler then has twice the work. Returns whether anything changed.
bool add_fast_paths(ir::Function& function, const Options& options, std::vector<Remark>& remarks);

}  // namespace tilec::gpu
