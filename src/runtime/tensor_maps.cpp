#include "runtime/tensor_maps.h"

#include <algorithm>
#include <cstring>

#include "sim/tensor_map.h"
#include "support/bits.h"

namespace tilec::runtime {
namespace {

cuda::TiledView view_of(const gpu::TensorMapRecipe& recipe, const int64_t* arguments) {
  cuda::TiledView view{.element = map_element_of(recipe),
                       .element_bytes = ir::byte_width(recipe.element),
                       .rank = static_cast<int>(recipe.extents.size()),
                       .address = static_cast<uint64_t>(recipe.address.evaluate(arguments)),
                       .swizzle_bytes = recipe.swizzle_bytes,
                       .fill_nan = recipe.fill_nan};
  TILEC_ASSERT(view.rank <= cuda::kMaxMapRank);
  for (int axis = 0; axis < view.rank; ++axis) {
    view.extents[axis] = recipe.extents[axis].evaluate(arguments);

    if (axis > 0) view.byte_strides[axis - 1] = recipe.byte_strides[axis - 1].evaluate(arguments);
  }
  std::ranges::copy(recipe.box, view.box.begin());
  view.is_im2col = !recipe.lower_corner.empty();
  std::ranges::copy(recipe.lower_corner, view.lower_corner.begin());
  std::ranges::copy(recipe.upper_corner, view.upper_corner.begin());
  std::ranges::copy(recipe.traversal_strides, view.element_strides.begin() + 1);
  return view;
}

void encode_for_simulator(const cuda::TiledView& view, cuda::TensorMap& map) {
  const sim::MappedTensor tensor{
      .element = static_cast<sim::MapElement>(view.element),
      .address = view.address,
      .extents = {view.extents.begin(), view.extents.begin() + view.rank},
      .byte_strides = {view.byte_strides.begin(), view.byte_strides.begin() + view.rank - 1},
      .element_strides = {view.element_strides.begin(), view.element_strides.begin() + view.rank},
      .swizzle_bytes = view.swizzle_bytes,
      .fill_nan = view.fill_nan};
  const auto corner = [&](const auto& all) { return std::vector<int>(all.begin(), all.begin() + view.rank - 2); };
  const sim::TensorMap encoded =
      view.is_im2col
          ? sim::encode_im2col(tensor, {corner(view.lower_corner), corner(view.upper_corner), view.box[0], view.box[1]})
          : sim::encode_tiled(tensor, {view.box.begin(), view.box.begin() + view.rank});
  std::memcpy(&map, encoded.bytes.data(), sizeof(map));
}

}  // namespace

cuda::MapElement map_element_of(const gpu::TensorMapRecipe& recipe) {
  using enum cuda::MapElement;
  switch (recipe.element) {
    case ir::Scalar::I1:
    case ir::Scalar::I8:
    case ir::Scalar::F8E4M3:
    case ir::Scalar::F8E5M2: return U8;
    case ir::Scalar::I16: return U16;
    case ir::Scalar::I32: return recipe.is_unsigned ? U32 : I32;
    case ir::Scalar::I64: return recipe.is_unsigned ? U64 : I64;
    case ir::Scalar::F16: return F16;
    case ir::Scalar::BF16: return BF16;
    case ir::Scalar::F32: return F32;
    case ir::Scalar::F64: return F64;
  }
  TILEC_UNREACHABLE();
}

bool encode_tensor_maps(const ir::Function& function, const std::vector<gpu::TensorMapRecipe>& recipes,
                        std::span<const uint64_t> values, Device device, TensorMaps& maps) {
  InlineVector<int64_t, 96> arguments;
  for (size_t i = 0; i < values.size(); ++i) {
    arguments.push_back(sign_extend(values[i], function.type(function.body().arguments[i]).bits()));
  }
  for (const gpu::TensorMapRecipe& recipe : recipes) {
    const cuda::TiledView view = view_of(recipe, arguments.data());
    if (!view.is_encodable()) return false;
    cuda::TensorMap map;
    if (device == Device::Sim) {
      encode_for_simulator(view, map);
    } else if (!cuda::encode(view, map)) {
      return false;
    }
    maps.push_back(map);
  }
  return true;
}

}  // namespace tilec::runtime
