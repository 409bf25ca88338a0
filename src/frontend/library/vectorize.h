#pragma once

#include "ir/builder.h"

namespace tilec::frontend {

/// Emits a block of scalar code as code on tiles of `shape`, each element taking its own way through it.
///
/// Both sides of a branch are computed and the results selected, with memory accesses and assertions masked. A loop
/// runs until every element has left it. `arguments` stand for the block's, and the yielded values are returned.
/// Throws CompileError at an operation that has no such form.
ir::Values vectorize(ir::Builder& builder, const ir::Block& block, const ir::Values& arguments, const ir::Shape& shape);

}  // namespace tilec::frontend
