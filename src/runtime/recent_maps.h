#pragma once

#include <algorithm>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/tensor_maps.h"

namespace tilec::runtime {

/// The tensor maps of a kernel's latest launch. Most launches repeat the few arguments that those depend on.
class RecentMaps {
 public:
  /// As `encode_tensor_maps`.
  bool encode(const ir::Function& function, const std::vector<gpu::TensorMapRecipe>& recipes,
              std::span<const uint64_t> values, Device device, TensorMaps& maps) {
    const std::scoped_lock lock(mutex_);
    const auto is_same = [&](const Input& input) { return values[input.parameter] == input.value; };
    if (!maps_.empty() && std::ranges::all_of(inputs_, is_same)) {
      for (const cuda::TensorMap& map : maps_) maps.push_back(map);
      return true;
    }
    if (!encode_tensor_maps(function, recipes, values, device, maps)) return false;
    if (maps_.empty()) std::ranges::for_each(recipes, [&](const auto& recipe) { add_inputs(recipe); });
    for (Input& input : inputs_) input.value = values[input.parameter];
    maps_.assign(maps.begin(), maps.end());
    return true;
  }

 private:
  struct Input {
    size_t parameter;
    uint64_t value;
  };

  void add_inputs(const gpu::TensorMapRecipe& recipe) {
    // Bound by position, so that a new member, which might read an argument, is a compile error here.
    [[maybe_unused]] const auto& [element, is_unsigned, address, extents, byte_strides, box, swizzle, fill, lower,
                                  upper, traversal] = recipe;
    add_inputs(address);
    for (const gpu::LaunchValue& value : extents) add_inputs(value);
    for (const gpu::LaunchValue& value : byte_strides) add_inputs(value);
  }

  void add_inputs(const gpu::LaunchValue& value) {
    for (const auto& [step, operand] : value.program) {
      if (step == gpu::LaunchValue::Step::Parameter) inputs_.push_back({static_cast<size_t>(operand), 0});
    }
  }

  std::mutex mutex_;
  std::vector<Input> inputs_;
  std::vector<cuda::TensorMap> maps_;
};

}  // namespace tilec::runtime
