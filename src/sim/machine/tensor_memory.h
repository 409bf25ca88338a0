#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "sim/machine/knowledge.h"
#include "sim/machine/lanes.h"

namespace tilec::sim {

class Warp;

/// A block's tensor memory, with the history that finds races in it. As in shared memory, work moves its data when it
/// is issued, and is recorded at a time that only a wait puts in anyone's past.
class TensorMemory {
 public:
  static constexpr uint32_t kRows = 128;  ///< PTX calls them lanes.
  static constexpr uint32_t kColumns = 512;
  static constexpr uint32_t kBand = 16;  ///< The fewest rows that an instruction touches.

  struct Address {
    explicit Address(uint64_t bits) : row(bits >> 16 & 0xFFFF), column(bits & 0xFFFF) {}
    uint32_t row;
    uint32_t column;
  };
  struct Cell {
    uint32_t word = 0;
    bool is_defined = false;
  };
  enum class Work : uint8_t { Load, Store, DotRead, DotWrite };
  struct Use {
    Work work = Work::Load;
    Agent agent = 0;
    Time time = 0;
    uint32_t pc = 0;
  };

  // Each of these throws Fault.

  /// Gives the first column. What they hold is undefined.
  uint32_t allocate(Warp& warp, uint32_t columns);
  void free(Warp& warp, uint32_t first, uint32_t columns);
  /// Checks and records a use of the band of rows from `row`.
  void touch(Warp& warp, const Use& use, uint32_t row, uint32_t first_column, uint32_t columns);

  /// One that has been touched.
  Cell& at(uint32_t row, uint32_t column) { return cells_[column * kRows + row]; }
  /// Where some columns that are still held were allocated.
  std::optional<uint32_t> leak() const;

  bool may_allocate = true;

 private:
  struct Allocation {
    uint32_t columns;
    uint32_t pc;
  };

  std::vector<Use>& history(uint32_t row, uint32_t column) { return uses_[column * (kRows / kBand) + row / kBand]; }

  std::map<uint32_t, Allocation> allocations_;  ///< By first column.
  std::vector<Cell> cells_;
  std::vector<std::vector<Use>> uses_;  ///< The last write of each band of each column, and the reads since.
};

}  // namespace tilec::sim
