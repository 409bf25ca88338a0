#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <unordered_map>

#include "analysis/uses.h"
#include "gpu/layout/dot_layout.h"

namespace tilec::gpu {

inline constexpr int kTensorColumns = 512;

/// A bit for each 8 columns of tensor memory that a range touches.
uint64_t column_mask(int first, int count);

/// The first columns of what one dot keeps in tensor memory.
struct TensorPlace {
  int sum = 0;
  std::optional<int> a;  ///< Unless it is read from shared memory.
  int scales[2] = {};
  uint64_t mask = 0;  ///< Of all those.
};

using DotLayouts = std::unordered_map<const ir::Op*, DotLayout>;
using TensorPlaces = std::unordered_map<const ir::Op*, TensorPlace>;

/// Gives columns to the dots that sum in tensor memory, as far as they fit. A block's own dots have theirs throughout,
/// and the regions inside it share the rest. A dot that only adds to another's sum has the same place for it.
TensorPlaces place_dots(const ir::Function& function, const analysis::Uses& uses, const DotLayouts& dots,
                        const std::function<bool(const ir::Op&)>& holds_a = {});

/// How many columns to allocate: 0, or a power of two from 32.
int columns_for(const TensorPlaces& places);

}  // namespace tilec::gpu
