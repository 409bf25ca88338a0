#pragma once

#include "gpu/layout/layout.h"

namespace tilec::gpu {

/// The thread bits of `to` that choose between registers of `from`.
std::vector<int> choosing_bits(const Layout& from, const Layout& to);
/// Whether every thread holds in `from` all that it needs for `to`, as far as its lane decides.
bool stays_in_lane(const Layout& from, const Layout& to);
/// Whether renaming or shuffles convert a tile more cheaply than shared memory does.
bool converts_within_warps(const Layout& from, const Layout& to);

}  // namespace tilec::gpu
