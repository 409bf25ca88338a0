#include "sim/machine/tensor_memory.h"

#include <fmt/core.h>

#include <algorithm>

#include "sim/machine/block.h"

namespace tilec::sim {
namespace {

using Use = TensorMemory::Use;
using Work = TensorMemory::Work;

bool writes(const Use& use) { return use.work == Work::Store || use.work == Work::DotWrite; }

void require_over(Warp& warp, const Use& earlier, uint32_t column) {
  const auto knows = [&](Warp& other) { return other.knowledge().ordered[earlier.agent] >= earlier.time; };
  if (knows(warp)) return;
  const bool is_awaited = std::ranges::any_of(warp.block().warps(), knows);
  const bool is_dot = earlier.work >= Work::DotRead;
  const char* name = is_dot ? "mma" : earlier.work == Work::Load ? "ld" : "st";
  throw warp
      .fault(is_awaited ? FaultKind::SharedRace : FaultKind::MissingWait,
             is_awaited
                 ? fmt::format("tensor-memory race at column {}: nothing orders this after a tcgen05.{}", column, name)
                 : fmt::format("missing wait at tensor-memory column {}: a tcgen05.{} may be running", column, name))
      .with_note(fmt::format("the earlier access is at {}", warp.block().program().describe(earlier.pc)))
      .with_help(is_awaited ? "another warp has waited for it; a barrier must follow that wait"
                 : is_dot   ? "it needs tcgen05.commit, and a wait on that mbarrier"
                            : fmt::format("it needs tcgen05.wait::{}", name));
}

}  // namespace

uint32_t TensorMemory::allocate(Warp& warp, uint32_t columns) {
  if (!may_allocate) throw warp.fault(FaultKind::InvalidOperand, "the block has given up its permit to allocate");
  if (!std::has_single_bit(columns) || columns < 32 || columns > kColumns) {
    throw warp.fault(FaultKind::InvalidOperand,
                     fmt::format("tensor memory comes in powers of two from 32 to 512 columns, not {}", columns));
  }
  // From the top down, so code that takes the first column to be 0 goes wrong.
  const uint32_t end = allocations_.empty() ? kColumns : allocations_.begin()->first / columns * columns;
  if (end < columns) throw warp.fault(FaultKind::Deadlock, "the block waits for tensor memory that it holds itself");
  const uint32_t first = end - columns;
  allocations_[first] = {columns, warp.pc()};
  cells_.resize(size_t{kRows} * kColumns);
  uses_.resize(cells_.size() / kBand);
  std::fill_n(&at(0, first), columns * kRows, Cell{});
  return first;
}

void TensorMemory::free(Warp& warp, uint32_t first, uint32_t columns) {
  const auto found = allocations_.find(first);
  if (found == allocations_.end() || found->second.columns != columns) {
    throw warp.fault(FaultKind::InvalidOperand,
                     fmt::format("the {} columns of tensor memory from {} are not an allocation", columns, first));
  }
  for (uint32_t column = first; column < first + columns; ++column) {
    for (uint32_t row = 0; row < kRows; row += kBand) {
      for (const Use& earlier : std::exchange(history(row, column), {})) require_over(warp, earlier, column);
    }
  }
  allocations_.erase(found);
}

void TensorMemory::touch(Warp& warp, const Use& use, uint32_t row, uint32_t first_column, uint32_t columns) {
  const auto holds = [&](const auto& held) {
    return held.first <= first_column && first_column + columns <= held.first + held.second.columns;
  };
  if (row % kBand != 0 || row >= kRows || std::ranges::none_of(allocations_, holds)) {
    throw warp.fault(FaultKind::OutOfBounds, fmt::format("{} columns of tensor memory from column {} of lane {} are "
                                                         "not allocated",
                                                         columns, first_column, row));
  }
  for (uint32_t column = first_column; column < first_column + columns; ++column) {
    std::vector<Use>& uses = history(row, column);
    for (const Use& earlier : uses) {
      if (earlier.agent != use.agent && (writes(earlier) || writes(use))) require_over(warp, earlier, column);
    }
    std::erase_if(uses,
                  [&](const Use& earlier) { return writes(use) || (earlier.agent == use.agent && !writes(earlier)); });
    uses.push_back(use);
  }
}

std::optional<uint32_t> TensorMemory::leak() const {
  if (allocations_.empty()) return std::nullopt;
  return allocations_.begin()->second.pc;
}

}  // namespace tilec::sim
