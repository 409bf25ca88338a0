#pragma once

// NumPy's basic indexing of tiles.

#include "frontend/emitter.h"

namespace tilec::frontend {

Tensor index_tile(Emitter& emit, const Tensor& tile, const Value& index);

/// The tile with `value`, cast and broadcast, in the place of what `index` names.
Tensor replace_in_tile(Emitter& emit, const Tensor& tile, const Value& index, const Value& value);

/// The elements from `first`, `step` apart.
Tensor slice_tile(Emitter& emit, const Tensor& tile, int axis, int first, int length, int step = 1);

/// Tiles of one type that differ only along `axis`.
Tensor concatenate_tiles(Emitter& emit, const std::vector<Tensor>& tiles, int axis);

}  // namespace tilec::frontend
