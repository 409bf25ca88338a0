#pragma once

// The simulator's tensor maps. Their bytes differ from the driver's, but they are made from the same inputs and are
// valid under the same rules.

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace tilec::sim {

/// Numbered as CUtensorMapDataType is.
enum class MapElement : uint8_t {
  U8,
  U16,
  U32,
  I32,
  U64,
  I64,
  F16,
  F32,
  F64,
  BF16,
  F32Ftz,
  TF32,
  TF32Ftz,
  U4Packed,    ///< 16U4_ALIGN8B
  U4Unpacked,  ///< 16U4_ALIGN16B
};

/// What tiled and im2col maps have in common. Lists run from the innermost axis out. There is no interleave.
struct MappedTensor {
  MapElement element = MapElement::U8;
  uint64_t address = 0;
  std::vector<uint64_t> extents;
  std::vector<uint64_t> byte_strides;     ///< Of every axis but the innermost.
  std::vector<uint32_t> element_strides;  ///< Empty means all ones.
  int swizzle_bytes = 0;                  ///< 0, 32, 64 or 128
  bool fill_nan = false;
};

/// The window of an im2col map. The corners have one entry for each spatial axis, innermost first.
struct Im2colWindow {
  std::vector<int> lower_corner;
  std::vector<int> upper_corner;
  uint32_t channels_per_pixel = 0;
  uint32_t pixels_per_column = 0;
};

/// Pass it by value as a kernel parameter, or copy it to global memory.
struct alignas(64) TensorMap {
  std::array<std::byte, 128> bytes{};
};

/// As cuTensorMapEncodeTiled. Throws LaunchError, giving the value and the rule, where the driver would refuse.
TensorMap encode_tiled(const MappedTensor& tensor, const std::vector<uint32_t>& box);

/// As cuTensorMapEncodeIm2col, and throws as `encode_tiled` does.
TensorMap encode_im2col(const MappedTensor& tensor, const Im2colWindow& window);

}  // namespace tilec::sim
