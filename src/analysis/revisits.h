#pragma once

#include "analysis/facts.h"
#include "analysis/uses.h"

namespace tilec::analysis {

/// Whether an address that a tile of pointers holds in two iterations of `loop` is at the same place in the tile both
/// times, and so belongs to the same thread. That holds if the tile only moves by multiples of its own length.
bool keeps_places(const ir::Function& function, const Uses& uses, const FactTable& facts, ir::Value pointers,
                  const ir::Op& loop);

}  // namespace tilec::analysis
