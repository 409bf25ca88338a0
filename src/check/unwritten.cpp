#include "check/unwritten.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "cpu/access.h"
#include "cpu/elements/isa.h"
#include "cpu/elements/rearrange.h"

namespace tilec::check {
namespace {

uint64_t page_of(uint64_t address) {
  static const auto page_bytes = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  return address / page_bytes;
}

struct FindPoison {
  static bool run(const std::byte* memory, size_t words) {
    uint16_t found = 0;
#pragma omp simd reduction(| : found)
    for (size_t i = 0; i < words; ++i) {
      uint16_t word = 0;
      std::memcpy(&word, memory + 2 * i, 2);
      found |= word == kPoison ? 1 : 0;
    }
    return found != 0;
  }
};

}  // namespace

void fill_with_poison(const cpu::Storage& storage) {
  cpu::fill_elements(cpu::memory_at(storage.address), kPoison, sizeof(kPoison), storage.bytes / sizeof(kPoison));
  if (storage.bytes % 2 != 0) *cpu::memory_at<uint8_t>(storage.address + storage.bytes - 1) = kPoison & 0xFF;
}

UnwrittenMemory::~UnwrittenMemory() {
  if (page_map_ >= 0) close(page_map_);
}

bool UnwrittenMemory::may_include(const Tensor& tensor, uint64_t address, uint64_t bytes) {
  if (tensor.tracking == Tracking::Poison) {
    const uint64_t first = (address - tensor.storage.address) / 2;
    const uint64_t end = std::min((address - tensor.storage.address + bytes + 1) / 2, tensor.storage.bytes / 2);
    return first < end &&
           cpu::best_build<FindPoison>()(cpu::memory_at(tensor.storage.address + 2 * first), end - first);
  }
  for (uint64_t page = page_of(address); page <= page_of(address + bytes - 1); ++page) {
    if (is_untouched(page)) return true;
  }
  return false;
}

bool UnwrittenMemory::includes(const Tensor& tensor, uint64_t address) {
  if (tensor.tracking == Tracking::Pages) return is_untouched(page_of(address));
  constexpr std::array<uint16_t, 4> kPattern = {kPoison, kPoison, kPoison, kPoison};
  const uint64_t offset = (address - tensor.storage.address) / tensor.poison_bytes * tensor.poison_bytes;
  const uint64_t bytes = std::min<uint64_t>(tensor.poison_bytes, tensor.storage.bytes - offset);
  return bytes >= 2 && std::memcmp(cpu::memory_at(tensor.storage.address + offset), kPattern.data(), bytes) == 0;
}

bool UnwrittenMemory::is_untouched(const cpu::Storage& storage) {
  for (uint64_t page = page_of(storage.address) + 1; page < page_of(storage.address + storage.bytes); ++page) {
    if (!is_untouched(page)) return false;
  }
  return true;
}

void UnwrittenMemory::note_write(const Tensor& tensor, uint64_t address, uint64_t bytes) {
  if (tensor.tracking != Tracking::Pages) return;
  for (uint64_t page = page_of(address); page <= page_of(address + bytes - 1); ++page) is_untouched(page) = false;
}

UnwrittenMemory::PageGroup::reference UnwrittenMemory::is_untouched(uint64_t page) {
  const auto [group, is_new] = untouched_.try_emplace(page / kPagesPerGroup);
  if (is_new) {
    // Linux gives a word for each page, whose top two bits say that it is present or swapped out. Where the file is
    // missing, every page counts as written.
    if (page_map_ < 0) page_map_ = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    std::array<uint64_t, kPagesPerGroup> words{};
    const auto offset = static_cast<off_t>(group->first * sizeof(words));
    if (page_map_ >= 0 && pread(page_map_, words.data(), sizeof(words), offset) == sizeof(words)) {
      for (size_t i = 0; i < words.size(); ++i) group->second[i] = words[i] >> 62 == 0;
    }
  }
  return group->second[page % kPagesPerGroup];
}

}  // namespace tilec::check
