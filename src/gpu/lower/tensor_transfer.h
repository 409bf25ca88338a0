#pragma once

#include "gpu/lower/context.h"

namespace tilec::gpu {

/// The copy engine's instructions for one access that has a TensorCopy.
class TensorTransfer {
 public:
  /// Computes where the tile is in its tensor map.
  TensorTransfer(Context& context, const ir::Op& op);

  /// Whether the lanes of the first warp issue it, each for its own rows. Otherwise the copy thread does.
  static bool is_issued_by_lanes(const AsyncCopy& copy) { return copy.tensor->mode == TensorCopy::Mode::Rows; }

  void start_load(Operand destination, Operand barrier) const;
  /// The store or reduction still needs committing.
  void start_store(Operand source) const;

 private:
  void locate_tile();
  void locate_window();
  void locate_rows();
  /// Emits `opcode` once for each box. Its operands are the box in shared memory, the map, the coordinates and `extra`.
  void for_each_box(const std::string& opcode, Operand shared, const Operands& extra) const;
  std::string tensor_operand() const;

  Context& context_;
  thread::Builder& b_;
  const ir::Op& op_;
  const AsyncCopy& copy_;
  const TensorCopy& tensor_;
  const ir::Type& type_;
  Operands coordinates_;     ///< Of the first box.
  Operands filter_offsets_;  ///< For im2col.
  Tile rows_;                ///< For a gather or scatter: four row numbers to a lane.
};

void prefetch_tensor_maps(Context& context);

}  // namespace tilec::gpu
