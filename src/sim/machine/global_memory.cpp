#include "sim/machine/global_memory.h"

#include <fmt/core.h>

namespace tilec::sim {
namespace {

bool allows(const MemoryRange& range, uint64_t address, uint64_t size, bool is_write) {
  return address >= range.address && size <= range.size && address - range.address <= range.size - size &&
         (range.writable || !is_write);
}

uint64_t distance(const MemoryRange& range, uint64_t address) {
  if (address < range.address) return range.address - address;
  return address - range.address < range.size ? 0 : address - range.address - range.size + 1;
}

}  // namespace

const MemoryRange* GlobalMemory::find(uint64_t address, uint64_t size, bool is_write) {
  for (const MemoryRange& range : ranges_) {
    if (allows(range, address, size, is_write)) return &range;
  }
  if (!finder_) return nullptr;
  const std::scoped_lock lock(found_mutex_);
  for (const MemoryRange& range : found_) {
    if (allows(range, address, size, is_write)) return &range;
  }
  std::optional<MemoryRange> range = finder_(address);
  return range && allows(*range, address, size, is_write) ? &found_.emplace_back(std::move(*range)) : nullptr;
}

std::string GlobalMemory::describe(uint64_t address) const {
  constexpr uint64_t kFar = uint64_t{1} << 36;
  const MemoryRange* nearest = nullptr;
  for (const MemoryRange& range : ranges_) {
    if (distance(range, address) < (nearest != nullptr ? distance(*nearest, address) : kFar)) nearest = &range;
  }
  if (nearest == nullptr) return fmt::format("address {:#x} is far from every argument", address);
  const std::string name = nearest->name.empty() ? "the nearest buffer" : fmt::format("`{}`", nearest->name);
  return fmt::format("address {:#x} is at byte {} of {}, which has {} bytes", address,
                     static_cast<int64_t>(address - nearest->address), name, nearest->size);
}

}  // namespace tilec::sim
