#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "check/tensor.h"

namespace tilec::check {

/// Lays a tensor's memory out as a picture: its innermost axis across and all the others down, or a vector wrapped into
/// a square. Each cell stands for a block of elements.
class Picture {
 public:
  static constexpr int64_t kMaxCells = 128;  ///< On each side.

  explicit Picture(const Tensor& tensor);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int height() const { return static_cast<int>(std::min(rows_, kMaxCells)); }
  int width() const { return static_cast<int>(std::min(columns_, kMaxCells)); }

  /// The row-major number of the cell for `address`, or -1 if that is off the picture.
  int cell_at(uint64_t address) const;
  /// The same, but an address that is off the picture gets the nearest cell.
  int nearest_cell(uint64_t address) const;

 private:
  uint64_t begin_;
  int64_t step_;   ///< From one column to the next, in bytes.
  int64_t pitch_;  ///< From one row to the next.
  int64_t rows_;
  int64_t columns_;
};

/// The cells of one picture that one program touches.
struct Footprint {
  enum Layer : uint8_t { Loaded, Stored, MaskedOff };

  void add(Layer layer, int cell);
  /// Pairs of a first cell and a count.
  std::vector<int> runs(Layer layer) const;

 private:
  std::array<std::vector<bool>, 3> layers_;
};

}  // namespace tilec::check
