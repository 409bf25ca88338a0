#include "analysis/index_map.h"

#include <algorithm>

#include "support/bits.h"

namespace tilec::analysis {

bool has_index_bits(const ir::Shape& shape) {
  return std::ranges::all_of(shape, is_power_of_two) && ir::element_count(shape) <= ir::kMaxTileElements;
}

int index_bit_count(const ir::Shape& shape) { return log2_of(ir::element_count(shape)); }

uint32_t axis_mask(const ir::Shape& shape, int axis) {
  uint32_t mask = shape[axis] - 1;
  for (size_t inner = axis + 1; inner < shape.size(); ++inner) mask *= shape[inner];
  return mask;
}

std::vector<uint32_t> bits_of(uint32_t mask) {
  std::vector<uint32_t> bits;
  for (; mask != 0; mask &= mask - 1) bits.push_back(mask & -mask);
  return bits;
}

LinearMap LinearMap::inverse_permutation() const {
  LinearMap inverse{std::vector<uint32_t>(images.size())};
  for (size_t bit = 0; bit < images.size(); ++bit) inverse.images[std::countr_zero(images[bit])] = 1U << bit;
  return inverse;
}

LinearMap LinearMap::without(uint32_t mask, int bit_count) {
  LinearMap map;
  for (int bit = 0, kept = 0; bit < bit_count; ++bit) map.images.push_back((mask >> bit & 1) != 0 ? 0 : 1U << kept++);
  return map;
}

LinearMap source_index_map(const ir::Function& function, const ir::Op& op) {
  const ir::Shape& from = function.type(op.operands[0]).shape;
  const ir::Shape& to = function.type(op.result()).shape;
  const int rank = static_cast<int>(to.size());
  if (op.kind == ir::OpKind::Trans) {
    LinearMap map;
    for (int axis = rank - 1; axis >= 0; --axis) {
      for (const uint32_t bit : bits_of(axis_mask(from, op.attributes.dims[axis]))) map.images.push_back(bit);
    }
    return map;
  }
  uint32_t repeated = 0;
  for (int axis = 0; axis < rank && op.kind == ir::OpKind::Broadcast; ++axis) {
    if (from.empty() || from[axis] == 1) repeated |= axis_mask(to, axis);
  }
  return LinearMap::without(repeated, index_bit_count(to));
}

std::optional<int> source_axis(const ir::Function& function, const ir::Op& op, int axis) {
  const ir::Shape& from = function.type(op.operands[0]).shape;
  const ir::Shape& to = function.type(op.result()).shape;
  const uint32_t image = source_index_map(function, op)(axis_mask(to, axis));
  for (int source = 0; source < std::ssize(from); ++source) {
    if (from[source] == to[axis] && axis_mask(from, source) == image) return source;
  }
  return std::nullopt;
}

}  // namespace tilec::analysis
