#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cpu/executor.h"

namespace tilec::check {

/// How to tell which bytes of a storage nothing has written since it was allocated. See unwritten.h.
enum class Tracking : uint8_t { None, Poison, Pages };

/// What the host knows of one pointer argument.
struct Tensor {
  int parameter = 0;
  uint64_t address = 0;  ///< Of the element whose indices are all 0.
  int element_bytes = 1;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  ///< In bytes.
  cpu::Storage storage;
  Tracking tracking = Tracking::None;
  int poison_bytes = 8;  ///< How many aligned bytes must all hold poison to count as unwritten: 2, 4 or 8.
};

/// The bytes that a strided view covers, as chunks repeated along nested axes.
/// Where axes interleave, the gaps between their elements count as covered.
class ViewBytes {
 public:
  struct Axis {
    uint64_t extent;
    uint64_t stride;
  };

  explicit ViewBytes(const Tensor& tensor);
  explicit ViewBytes(const cpu::Storage& storage) : begin_(storage.address), chunk_(storage.bytes) {}

  /// Whether the view covers all of the `bytes` at `address`.
  bool holds(uint64_t address, uint64_t bytes) const {
    uint64_t offset = address - begin_;
    for (const Axis& axis : axes_) offset -= std::min(offset / axis.stride, axis.extent - 1) * axis.stride;
    return offset <= chunk_ && bytes <= chunk_ - offset;
  }

  uint64_t begin() const { return begin_; }
  uint64_t chunk() const { return chunk_; }
  /// The largest stride first.
  std::span<const Axis> axes() const { return axes_; }

 private:
  uint64_t begin_;
  uint64_t chunk_;
  std::vector<Axis> axes_;
};

/// Such as "x_ptr + 1200" or "x_ptr - 3", in elements of `element_bytes` from `base`.
std::string pointer_text(std::string_view name, uint64_t base, uint64_t address, int element_bytes);

/// How far outside `storage` the element at `address` reaches, in bytes, signed as Finding::distance is.
int64_t distance_outside(const cpu::Storage& storage, uint64_t address, int element_bytes);

/// Says that `access` reaches `pointer`, which is `distance` outside its storage or, with none, only outside its view.
std::string outside_message(const ir::Op& access, std::string_view pointer, std::optional<int64_t> distance,
                            int element_bytes);

/// "reads", "writes" or "updates".
const char* verb_of(const ir::Op& access);

}  // namespace tilec::check
