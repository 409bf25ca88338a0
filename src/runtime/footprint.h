#pragma once

#include <cstdint>
#include <cstdlib>
#include <span>

namespace tilec::runtime {

/// The memory behind a pointer argument.
struct Footprint {
  /// Its whole allocation, since kernels do step outside a view.
  uint64_t begin;
  uint64_t end;
  uint64_t span;  ///< In bytes, from the tensor's lowest address to its highest.

  /// It may overlap anything, and is taken to be small, as it is in Triton.
  static constexpr Footprint unknown() { return {0, ~uint64_t{0}, 0}; }
  static constexpr Footprint of_storage(uint64_t address, uint64_t bytes) { return {address, address + bytes, bytes}; }

  /// A tensor that spans fewer bytes is small whatever its type, so its span need not be exact.
  static constexpr uint64_t kLeastLargeSpan = uint64_t{1} << 31;
};

/// One for each pointer parameter of a function, or none if nothing is known of them.
using Footprints = std::span<const Footprint>;

/// How many elements a strided tensor spans.
inline uint64_t span_of(std::span<const int64_t> shape, std::span<const int64_t> strides) {
  uint64_t span = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] <= 0) return 0;
    span += static_cast<uint64_t>(shape[axis] - 1) * std::abs(strides[axis]);
  }
  return span;
}

}  // namespace tilec::runtime
