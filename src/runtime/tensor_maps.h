#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cuda/tensor_map.h"
#include "gpu/compile.h"
#include "runtime/inline_vector.h"
#include "runtime/settings.h"

namespace tilec::runtime {

using TensorMaps = InlineVector<cuda::TensorMap, 8>;

/// Appends the tensor map that each recipe makes from a launch's `values`, in the driver's encoding or the simulator's.
/// False if the values give a view that no map can hold.
bool encode_tensor_maps(const ir::Function& function, const std::vector<gpu::TensorMapRecipe>& recipes,
                        std::span<const uint64_t> values, Device device, TensorMaps& maps);

/// The CUtensorMapDataType of a recipe.
cuda::MapElement map_element_of(const gpu::TensorMapRecipe& recipe);

}  // namespace tilec::runtime
