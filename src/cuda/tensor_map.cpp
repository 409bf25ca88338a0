#include "cuda/tensor_map.h"

#include "cuda/driver.h"
#include "support/bits.h"

namespace tilec::cuda {
namespace {

constexpr int kInterleaveNone = 0;
constexpr int kL2Promotion128Bytes = 2;

/// Drivers up to CUDA 13.1 set a bit in the map that is only valid for tensors of at least 128 KiB. With it, a copy
/// from a smaller tensor near the end of its mapping can fault. CUTLASS and Triton clear it in the same way.
void clear_large_tensor_bit(const TiledView& view, TensorMap& map) {
  constexpr int kLastAffectedDriver = 13010;
  constexpr uint64_t kLargeTensorBytes = uint64_t{128} * 1024;
  if (driver().version > kLastAffectedDriver) return;
  auto span = static_cast<double>(view.extents[0] * view.element_bytes);
  for (int axis = 1; axis < view.rank; ++axis)
    span += static_cast<double>(view.extents[axis] - 1) * static_cast<double>(view.byte_strides[axis - 1]);
  // A floating map spans all memory, and says nothing of the tensor at its base.
  if (span < kLargeTensorBytes || span > 0x1p56) map.words[1] &= ~(uint64_t{1} << 21);
}

}  // namespace

bool TiledView::is_encodable() const {
  if (address == 0 || address % 16 != 0) return false;
  for (int axis = 0; axis < rank; ++axis) {
    if (extents[axis] == 0 || extents[axis] > uint64_t{1} << 32) return false;
    if (axis > 0 && (byte_strides[axis - 1] % 16 != 0 || byte_strides[axis - 1] >= uint64_t{1} << 40)) return false;
  }
  return true;
}

bool encode(const TiledView& view, TensorMap& map) {
  const int swizzle = view.swizzle_bytes == 0 ? 0 : log2_of(view.swizzle_bytes / 16);
  const auto call = [&](auto function, auto... box) {
    return function(&map, static_cast<int>(view.element), view.rank, reinterpret_cast<void*>(view.address),
                    view.extents.data(), view.byte_strides.data(), box..., view.element_strides.data(), kInterleaveNone,
                    swizzle, kL2Promotion128Bytes, view.fill_nan ? 1 : 0);
  };
  const Status status = view.is_im2col ? call(driver().cuTensorMapEncodeIm2col, view.lower_corner.data(),
                                              view.upper_corner.data(), view.box[0], view.box[1])
                                       : call(driver().cuTensorMapEncodeTiled, view.box.data());
  if (status != kSuccess) return false;
  clear_large_tensor_bit(view, map);
  return true;
}

}  // namespace tilec::cuda
