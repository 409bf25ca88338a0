#pragma once

#include "analysis/facts.h"

namespace tilec::analysis {

/// The axis along which inline assembly on tiles takes each `pack` of neighbours. Triton leaves that open, but kernels
/// that unpack bit fields count on what it does: the axis that is contiguous in the load behind an operand, or else the
/// last.
int pack_axis(const ir::Function& function, const FactTable& facts, const ir::Op& assembly);

}  // namespace tilec::analysis
