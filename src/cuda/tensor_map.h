#pragma once

#include <array>
#include <cstdint>

namespace tilec::cuda {

/// CUtensorMapDataType
enum class MapElement : uint8_t { U8, U16, U32, I32, U64, I64, F16, F32, F64, BF16 };

inline constexpr int kMaxMapRank = 5;

/// A tiled view of global memory. Arrays run from the innermost axis out.
struct TiledView {
  MapElement element = MapElement::U8;
  int element_bytes = 1;
  int rank = 0;
  uint64_t address = 0;
  std::array<uint64_t, kMaxMapRank> extents{};
  std::array<uint64_t, kMaxMapRank> byte_strides{};  ///< Of every axis but the innermost.
  std::array<uint32_t, kMaxMapRank> box{};
  int swizzle_bytes = 0;
  bool fill_nan = false;
  /// An im2col view has a corner for each spatial axis, and a `box` of channels and pixels.
  bool is_im2col = false;
  std::array<int, kMaxMapRank - 2> lower_corner{};
  std::array<int, kMaxMapRank - 2> upper_corner{};
  std::array<uint32_t, kMaxMapRank> element_strides{1, 1, 1, 1, 1};

  /// Whether the address, extents and strides, which come from a launch's arguments, are ones that a map can hold.
  bool is_encodable() const;
};

/// CUtensorMap
struct alignas(128) TensorMap {
  std::array<uint64_t, 16> words;
};

/// Needs a current context. False if the driver refuses the view.
bool encode(const TiledView& view, TensorMap& map);

}  // namespace tilec::cuda
