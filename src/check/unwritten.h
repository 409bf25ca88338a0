#pragma once

#include <bitset>
#include <cstdint>
#include <unordered_map>

#include "check/tensor.h"

namespace tilec::check {

/// Fresh memory is filled with this. It is a NaN in every float type of 16 bits or more but f64, and arithmetic does
/// not produce it.
inline constexpr uint16_t kPoison = 0xFFA5;

void fill_with_poison(const cpu::Storage& storage);

/// Finds memory that has not been written since it was allocated, whoever might have written it.
///
/// The host fills a new storage with poison, so any write by a kernel, by PyTorch or through NumPy counts, and nothing
/// needs to be kept between launches. A storage too large to fill is tracked by page instead: the operating system has
/// not yet backed a page that nothing has touched.
class UnwrittenMemory {
 public:
  UnwrittenMemory() = default;
  UnwrittenMemory(const UnwrittenMemory&) = delete;
  UnwrittenMemory& operator=(const UnwrittenMemory&) = delete;
  ~UnwrittenMemory();

  /// A quick test, with false positives, for whether any of the `bytes` at `address` are unwritten.
  bool may_include(const Tensor& tensor, uint64_t address, uint64_t bytes);
  /// Whether the byte at `address`, inside the tensor's storage, is unwritten.
  bool includes(const Tensor& tensor, uint64_t address);
  /// Whether no page that lies wholly inside the storage has been touched.
  bool is_untouched(const cpu::Storage& storage);
  void note_write(const Tensor& tensor, uint64_t address, uint64_t bytes);

 private:
  static constexpr size_t kPagesPerGroup = 512;
  using PageGroup = std::bitset<kPagesPerGroup>;

  /// Whether the page was untouched when the launch first asked, and has not been written since.
  PageGroup::reference is_untouched(uint64_t page);

  std::unordered_map<uint64_t, PageGroup> untouched_;
  int page_map_ = -1;
};

}  // namespace tilec::check
