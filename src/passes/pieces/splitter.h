#pragma once

#include <unordered_map>
#include <unordered_set>

#include "passes/pieces/windows.h"

namespace tilec::passes {

/// Rewrites a function so that each tile is a grid of pieces, as `Cuts` says.
class Splitter {
 public:
  explicit Splitter(ir::Function& function) : function_(function), cuts_(function), b_(function) {}

  void split_block(ir::Block& block);

 private:
  /// Names a piece by its number on each axis.
  using Cell = std::vector<int>;
  using Op = ir::Op;
  using Value = ir::Value;

  // split_tiles.cpp

  const ir::Type& type(Value value) const { return function_.type(value); }
  const Piece& piece(Value value, const Cell& cell, int axis) const { return cuts_.of(value, axis)[cell[axis]]; }
  int count(Value value, int axis) const { return static_cast<int>(cuts_.of(value, axis).size()); }
  bool is_whole(Value value) const;
  /// In row-major order.
  std::vector<Cell> cells(Value value) const;
  ir::Type type_at(Value value, const Cell& cell) const;
  /// The tile of one piece. A scalar is the same in every cell.
  Value at(Value value, const Cell& cell) const;
  ir::Values at(const ir::Values& values, const Cell& cell) const;
  void set(Value value, const Cell& cell, Value tile);
  /// Sets every piece to `make(cell)`.
  template <class Make>
  void define(Value value, const Make& make) {
    for (const Cell& cell : cells(value)) set(value, cell, make(cell));
  }
  Line line(Value value, Cell cell, int axis) const;
  /// `mask`, which may be none, and false in the padding of `axis`, or of every axis.
  Value without_padding(Value mask, Value value, const Cell& cell, int axis = -1);
  ir::Values flattened(const ir::Values& values) const;

  void split(Op& op);
  void split_structured(Op& op);
  void split_elementwise(const Op& op, const Cell& cell);
  void split_view_access(const Op& op, const Cell& cell);
  void split_print(const Op& op);
  Value assembled(Value value, Cell cell, int axis);

  // rearrangements.cpp

  Value rearranged(const Op& op, Value result, const Cell& cell);
  Value reshaped(const Op& op, const Cell& cell);
  Value sliced(const Op& op, const Cell& cell);
  Value concatenated(const Op& op, const Cell& cell);

  // combinations.cpp

  Value zero_padded(Value value, const Cell& cell, int axis);
  Value multiplied(const Op& dot, const Cell& cell);
  Value counted(const Op& histogram, const Cell& cell);
  void split_reduce(const Op& op, const Cell& cell);
  void split_scan(const Op& op, Cell cell);
  /// The Reduce or Scan of one piece, in which padding takes no part.
  ir::Values combined_within(const Op& op, const Cell& cell);

  ir::Function& function_;
  Cuts cuts_;
  ir::Builder b_;
  std::unordered_map<uint32_t, std::map<Cell, Value>> pieces_;
  std::unordered_set<uint32_t> pads_with_zero_;
};

}  // namespace tilec::passes
