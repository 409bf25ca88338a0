#pragma once

#include "ir/function.h"

namespace tilec::frontend {

/// Makes `min(x, 8)` give 8 for a negative `x`, where a `tl.assume` rules that out. Triton takes such a minimum
/// unsigned, and the surplus programs of a grouped grid, which break the promise, stay in bounds only because of it.
/// Nothing changes while the promise holds, and the sanitizer still sees when it does not.
void keep_promised_counts_positive(ir::Function& function);

}  // namespace tilec::frontend
