#include "check/tensor.h"

#include <fmt/core.h>

#include <algorithm>

#include "cpu/memory_operands.h"

namespace tilec::check {
namespace {

uint64_t magnitude(int64_t value) { return value < 0 ? 0 - static_cast<uint64_t>(value) : value; }

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

ViewBytes::ViewBytes(const Tensor& tensor) : begin_(tensor.address), chunk_(tensor.element_bytes) {
  if (std::ranges::count(tensor.shape, 0) != 0) {
    chunk_ = 0;
    return;
  }
  std::vector<Axis> axes;
  for (size_t i = 0; i < tensor.shape.size(); ++i) {
    if (tensor.shape[i] == 1) continue;
    if (tensor.strides[i] < 0) begin_ += tensor.strides[i] * (tensor.shape[i] - 1);
    axes.push_back({static_cast<uint64_t>(tensor.shape[i]), magnitude(tensor.strides[i])});
  }
  std::ranges::sort(axes, {}, &Axis::stride);
  uint64_t span = chunk_;
  for (const Axis& axis : axes) {
    const bool leaves_gaps = axis.stride > span || (axis.stride == span && !axes_.empty());
    span += (axis.extent - 1) * axis.stride;
    if (leaves_gaps) {
      axes_.insert(axes_.begin(), axis);
    } else {
      axes_.clear();
      chunk_ = span;
    }
  }
}

std::string pointer_text(std::string_view name, uint64_t base, uint64_t address, int element_bytes) {
  const auto offset = static_cast<int64_t>(address - base);
  const char sign = offset < 0 ? '-' : '+';
  if (offset % element_bytes != 0) return fmt::format("{} {} {}", name, sign, counted(magnitude(offset), "byte"));
  return fmt::format("{} {} {}", name, sign, magnitude(offset) / element_bytes);
}

int64_t distance_outside(const cpu::Storage& storage, uint64_t address, int element_bytes) {
  const auto offset = static_cast<int64_t>(address - storage.address);
  return offset < 0 ? offset : static_cast<int64_t>(address - storage.address + element_bytes - storage.bytes);
}

std::string outside_message(const ir::Op& access, std::string_view pointer, std::optional<int64_t> distance,
                            int element_bytes) {
  const std::string start = fmt::format("this {} {} {}, which is", cpu::access_noun(access), verb_of(access), pointer);
  if (!distance) return start + " inside the storage but not an element of the tensor that was passed";
  const uint64_t bytes = magnitude(*distance);
  return fmt::format("{} {} ({}) {} of its storage", start,
                     counted((bytes + element_bytes - 1) / element_bytes, "element"), counted(bytes, "byte"),
                     *distance < 0 ? "before the start" : "past the end");
}

const char* verb_of(const ir::Op& access) {
  if (!ir::changes_memory(access)) return "reads";
  return access.is(ir::ReadsGlobal) ? "updates" : "writes";
}

}  // namespace tilec::check
