#pragma once

#include "gpu/lower/context.h"

namespace tilec::gpu {

/// At the start of a kernel, and before each way out of it. They do nothing if it has no dot in tensor memory.
void allocate_tensor_memory(Context& context);
void free_tensor_memory(Context& context);

/// Move a tile in DotLayout::by_rows, with `width` elements in a row, to or from the columns from `column`.
void store_rows(Context& context, const Tile& tile, int width, int column);
void load_rows(Context& context, const Tile& variables, int width, int column);
/// Stores the scales of `dot` where it reads them.
void store_scales(Context& context, const ir::Op& dot);

/// The address of a column's first row.
Operand column_address(Context& context, int column);

/// Runs `issue` in one thread, and commits what it starts as one group, as wgmma would.
void start_group(Context& context, const ir::Op& dot, const std::function<void()>& issue);
/// The first warp waits for the oldest running dot. Whoever else needs to know meets it at a barrier.
void await_oldest_group(Context& context);

}  // namespace tilec::gpu
