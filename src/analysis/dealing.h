#pragma once

#include <vector>

#include "analysis/facts.h"

namespace tilec::analysis {

/// How the elements of inline assembly on tiles are dealt out: the first `within_thread` index bits of `order` stay in
/// one thread, the next five number its lane, and those after them its warp.
struct Dealing {
  std::vector<uint32_t> order;
  int within_thread = 0;
};

/// Triton leaves that open, but kernels count on what it does. Those that unpack bit fields count on a pack running
/// along the axis that is contiguous in the load behind an operand, or else the last. Those that shuffle count on the
/// layout of the widest access of their shape, and so on element i being in thread i if there are as many of each.
Dealing dealing_of(const ir::Function& function, const FactTable& facts, const ir::Op& assembly);

}  // namespace tilec::analysis
