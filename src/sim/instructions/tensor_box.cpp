#include "sim/instructions/tensor_box.h"

#include <algorithm>

namespace tilec::sim {
namespace {

using Position = std::array<int64_t, kMostAxes>;

BoxRow row_at(const MapFields& map, const Position& position) {
  const int64_t bits = map.element_bits();
  BoxRow row{map.address + position[0] * bits / 8};
  for (int axis = 1; axis < map.rank(); ++axis) {
    if (position[axis] < 0 || position[axis] >= map.extent(axis)) return {};
    row.address += position[axis] * map.byte_strides[axis - 1];
  }
  row.first = static_cast<uint32_t>(std::clamp<int64_t>(-position[0], 0, map.box[0]) * bits / 8);
  row.end = static_cast<uint32_t>(std::clamp<int64_t>(map.extent(0) - position[0], 0, map.box[0]) * bits / 8);
  return row;
}

std::vector<BoxRow> tile_rows(const MapFields& map, const Position& start) {
  std::vector<BoxRow> rows;
  for (Position position = start;;) {
    rows.push_back(row_at(map, position));
    int axis = 1;
    for (; axis < map.rank(); ++axis) {
      position[axis] += map.element_strides[axis];
      if (position[axis] < start[axis] + map.box[axis]) break;
      position[axis] = start[axis];
    }
    if (axis == map.rank()) return rows;
  }
}

/// The filter's base walks the bounding box from `base`, wrapping to its lower corner and on into the next image.
std::vector<BoxRow> im2col_rows(const MapFields& map, Position base, std::span<const int64_t> offsets) {
  std::vector<BoxRow> rows;
  while (rows.size() < map.box[1]) {
    Position pixel = base;
    for (size_t axis = 0; axis < offsets.size(); ++axis) pixel[axis + 1] += offsets[axis];
    rows.push_back(row_at(map, pixel));
    int axis = 1;
    for (; axis < map.last_axis; ++axis) {
      base[axis] += map.element_strides[axis];
      if (base[axis] < map.extent(axis) + map.upper_corner[axis - 1]) break;
      base[axis] = map.lower_corner[axis - 1];
    }
    if (axis == map.last_axis) ++base[axis];
  }
  return rows;
}

}  // namespace

std::vector<BoxRow> box_rows(const MapFields& map, TensorMode mode, std::span<const int64_t> coordinates,
                             std::span<const int64_t> offsets) {
  Position start{};
  std::ranges::copy(coordinates, start.begin());
  if (mode == TensorMode::Tile) return tile_rows(map, start);
  if (mode == TensorMode::Im2col) return im2col_rows(map, start, offsets);
  std::vector<BoxRow> rows;
  for (const int64_t row : coordinates.subspan(1)) rows.push_back(row_at(map, {start[0], row}));
  return rows;
}

}  // namespace tilec::sim
