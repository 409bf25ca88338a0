#pragma once

#include <functional>

#include "ir/builder.h"

namespace tilec::passes {

/// Offers each operation to `rewrite`, regions first, with a builder that inserts just before it at its location.
/// The operation stays if `rewrite` returns true; it may have been changed in place.
void rewrite_ops(ir::Function& function, const std::function<bool(ir::Builder&, ir::Op&)>& rewrite);

/// Makes the operation that defines `replacement`, which has no uses yet, define `original` instead.
void take_over(ir::Function& function, ir::Value replacement, ir::Value original);

/// The scalar that fills a Constant or a scalar's Broadcast, built if need be. None for any other tile.
ir::Value uniform_scalar(ir::Builder& builder, ir::Value tile);
bool is_uniform(const ir::Function& function, ir::Value tile);

}  // namespace tilec::passes
