#pragma once

#include "analysis/facts.h"

namespace tilec::analysis {

/// A guess at how far an integer or a pointer typically moves, up or down, when bit `index_bit` of the element index
/// changes. Unlike Facts it sees through divisions, remainders and run-time strides, and may only be used for speed.
double likely_step(const ir::Function& function, const FactTable& facts, ir::Value value, uint32_t index_bit);

}  // namespace tilec::analysis
