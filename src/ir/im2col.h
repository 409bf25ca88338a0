#pragma once

#include <span>

#include "ir/function.h"

namespace tilec::ir {

/// The operands of an im2col Hint, by name. It borrows from the operation.
///
/// The hint promises that its [pixels, channels] tile of pointers is a window of a convolution's input, and that the
/// Load which uses it masks off, as zeros, exactly what lies outside that input. So the load means what it says on
/// any target, and a back end with an im2col copy engine may ignore the pointers.
///
/// The input has the axes N, spatial..., C, and its last stride is 1. Row i is output pixel `pixel + i`, counted
/// row-major over N and the output's spatial extents; column j is channel `channel + j`. On each spatial axis the
/// input position is `output * stride - padding + tap * dilation`, with the tap inside the kernel.
/// The base and the outer strides are multiples of 16 bytes.
struct Im2col {
  explicit Im2col(const Op& hint) {
    const std::span<const int> dims = hint.attributes.dims;
    const size_t spatial = dims.size() / 4;
    kernel = dims.first(spatial);
    stride = dims.subspan(spatial, spatial);
    dilation = dims.subspan(2 * spatial, spatial);
    padding = dims.last(spatial);
    const std::span<const Value> operands = hint.operands;
    base = operands[1];
    extents = operands.subspan(2, spatial + 2);
    strides = operands.subspan(spatial + 4, spatial + 2);
    pixel = operands[2 * spatial + 6];
    channel = operands[2 * spatial + 7];
    taps = operands.last(spatial);
  }

  /// The hint on the pointers of a Load, or null.
  static const Op* of(const Function& function, const Op& access) {
    const Op* hint = access.kind == OpKind::Load ? function.defined_by(access.operands[0], OpKind::Hint) : nullptr;
    return hint != nullptr && hint->attributes.hint == HintKind::Im2col ? hint : nullptr;
  }

  std::span<const int> kernel, stride, dilation, padding;  ///< One for each spatial axis.
  Value base;
  std::span<const Value> extents;  ///< i64
  std::span<const Value> strides;  ///< i64, in elements
  Value pixel, channel;            ///< i32, as are the taps
  std::span<const Value> taps;
};

}  // namespace tilec::ir
