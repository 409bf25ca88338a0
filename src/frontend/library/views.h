#pragma once

#include "frontend/library/call.h"

namespace tilec::frontend {

/// Refuses a block that no tensor descriptor can have.
void check_descriptor_block(const Type& block, ir::Padding padding);

/// `tl.load` and `tl.store` through a block pointer.
Value load_block(Call& call, const View& view, ir::Attributes attributes);
void store_block(Call& call, const View& view, ir::Attributes attributes);

}  // namespace tilec::frontend
