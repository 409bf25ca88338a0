#include "sim/tensor_map.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/machine/map_fields.h"
#include "support/error.h"

namespace tilec::sim {
namespace {

constexpr uint32_t kLongestSide = 256;
constexpr uint32_t kMostPixels = 1024;
constexpr uint32_t kLargestElementStride = 8;

void require(bool condition, const std::string& rule) {
  if (!condition) throw LaunchError("invalid tensor map: " + rule);
}

/// Checks what the fields are too narrow to hold; `broken_rule` checks the rest.
MapFields common_fields(const MappedTensor& tensor, size_t lowest_rank) {
  const size_t rank = tensor.extents.size();
  require(rank >= lowest_rank && rank <= kMostAxes,
          fmt::format("the rank is {}, and must be {} to 5", rank, lowest_rank));
  require(tensor.byte_strides.size() == rank - 1 &&
              (tensor.element_strides.empty() || tensor.element_strides.size() == rank),
          fmt::format("the strides do not match the rank of {}", rank));
  const int swizzle = tensor.swizzle_bytes;
  require(swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128,
          fmt::format("the swizzle is {} bytes, and must be 0, 32, 64 or 128", swizzle));

  MapFields fields{};
  fields.address = tensor.address;
  fields.last_axis = static_cast<uint8_t>(rank - 1);
  fields.element = tensor.element;
  fields.swizzle_bytes = static_cast<uint8_t>(swizzle);
  fields.fill_nan = tensor.fill_nan ? 1 : 0;
  std::ranges::copy(tensor.byte_strides, fields.byte_strides.begin());
  for (size_t axis = 0; axis < rank; ++axis) {
    const uint64_t extent = tensor.extents[axis];
    require(extent - 1 <= UINT32_MAX,
            fmt::format("an extent is {}, and must be 1 to 2^32", static_cast<int64_t>(extent)));
    fields.last_indices[axis] = static_cast<uint32_t>(extent - 1);
    fields.element_strides[axis] = tensor.element_strides.empty() ? 1 : std::min(tensor.element_strides[axis], 255U);
  }
  return fields;
}

TensorMap finish(const MapFields& fields) {
  const std::string rule = fields.broken_rule();
  require(rule.empty(), rule);
  TensorMap map;
  std::memcpy(map.bytes.data(), &fields, sizeof fields);
  return map;
}

std::string broken_box_rule(const MapFields& map) {
  for (int axis = 0; axis < (map.is_im2col != 0 ? 2 : map.rank()); ++axis) {
    const uint32_t longest = map.is_im2col != 0 && axis == 1 ? kMostPixels : kLongestSide;
    if (map.box[axis] < 1 || map.box[axis] > longest) {
      return fmt::format("a side of the box is {}, and must be 1 to {}", map.box[axis], longest);
    }
  }
  if (int64_t{map.box[0]} * map.element_bits() % 128 != 0) {
    return fmt::format("the inner side of the box is {} bytes, and must be a multiple of 16", map.row_bytes());
  }
  if (map.swizzle_bytes != 0 && map.row_bytes() > map.swizzle_bytes) {
    return fmt::format("the inner side of the box is {} bytes, and must not pass the swizzle's {}", map.row_bytes(),
                       map.swizzle_bytes);
  }
  return {};
}

std::string broken_element_rule(const MapFields& map) {
  if (map.fill_nan != 0 && (map.element < MapElement::F16 || map.element > MapElement::TF32Ftz)) {
    return "only floating-point elements can be filled with NaN";
  }
  if (map.element == MapElement::U4Packed && map.extent(0) % 2 != 0) {
    return fmt::format("the inner extent is {}, and must be even for 4-bit elements", map.extent(0));
  }
  if (map.element == MapElement::U4Unpacked &&
      (map.extent(0) % 128 != 0 || map.box[0] != 128 || map.swizzle_bytes % 128 != 0)) {
    return fmt::format(
        "unpacking 4-bit elements needs an inner extent in multiples of 128 (it is {}), an inner box side "
        "of 128 (it is {}), and no swizzle or one of 128 bytes",
        map.extent(0), map.box[0]);
  }
  return {};
}

}  // namespace

int MapFields::element_bits() const {
  constexpr std::array kBits{8, 16, 32, 32, 64, 64, 16, 32, 64, 16, 32, 32, 32, 4, 4};
  return kBits[static_cast<size_t>(element)];
}

std::string MapFields::broken_rule() const {
  if (rank() > kMostAxes || element > MapElement::U4Unpacked || (swizzle_bytes & (swizzle_bytes - 1)) != 0) {
    return "its bytes were not made by the simulator";
  }
  const uint64_t alignment = element == MapElement::U4Unpacked ? 32 : 16;
  if (address % alignment != 0) return fmt::format("the base {:#x} must be a multiple of {} bytes", address, alignment);
  for (int axis = 0; axis < rank(); ++axis) {
    if (axis > 0 && (byte_strides[axis - 1] % alignment != 0 || byte_strides[axis - 1] >> 40 != 0)) {
      return fmt::format("a stride is {} bytes, and must be a multiple of {} from 0 to below 2^40",
                         static_cast<int64_t>(byte_strides[axis - 1]), alignment);
    }
    if (element_strides[axis] < 1 || element_strides[axis] > kLargestElementStride) {
      return fmt::format("an element stride is {}, and must be 1 to 8", element_strides[axis]);
    }
  }
  const std::string rule = broken_box_rule(*this);
  return rule.empty() ? broken_element_rule(*this) : rule;
}

TensorMap encode_tiled(const MappedTensor& tensor, const std::vector<uint32_t>& box) {
  MapFields fields = common_fields(tensor, 1);
  require(box.size() == tensor.extents.size(), fmt::format("the box does not match the rank of {}", fields.rank()));
  std::ranges::copy(box, fields.box.begin());
  return finish(fields);
}

TensorMap encode_im2col(const MappedTensor& tensor, const Im2colWindow& window) {
  MapFields fields = common_fields(tensor, 3);
  const size_t axes = tensor.extents.size() - 2;
  require(window.lower_corner.size() == axes && window.upper_corner.size() == axes,
          fmt::format("the corners do not match the rank of {}", fields.rank()));
  const int limit = 1 << (16 / axes - 1);
  for (size_t axis = 0; axis < axes; ++axis) {
    const int lower = window.lower_corner[axis];
    const int upper = window.upper_corner[axis];
    require(std::min(lower, upper) >= -limit && std::max(lower, upper) < limit,
            fmt::format("the corners are {} and {}, and must be {} to {}", lower, upper, -limit, limit - 1));
    require(fields.extent(static_cast<int>(axis) + 1) + upper > lower,
            fmt::format("the corners {} and {} leave no pixels", lower, upper));
    fields.lower_corner[axis] = static_cast<int16_t>(lower);
    fields.upper_corner[axis] = static_cast<int16_t>(upper);
  }
  fields.is_im2col = 1;
  fields.box = {window.channels_per_pixel, window.pixels_per_column};
  return finish(fields);
}

}  // namespace tilec::sim
