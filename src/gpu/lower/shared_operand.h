#pragma once

#include "gpu/lower/context.h"

namespace tilec::gpu {

/// An operand of an asynchronous dot in shared memory, as matrix descriptors.
class SharedOperand {
 public:
  SharedOperand(Context& context, const ir::Op& dot, DotLayout::Side side);

  bool is_transposed() const { return transposed_; }
  /// For the instruction whose first accumulator element has `index`.
  Operand descriptor(uint32_t index, int k) const;
  /// Marks the read that `running` is about to start.
  void mark_read(Context::RunningDot& running) const;

 private:
  Context& context_;
  const DotLayout& layout_;
  DotLayout::Side side_;
  SharedTile tile_;
  bool transposed_ = false;
  LinearMap offsets_;  ///< From an accumulator index.
  Operand low_word_;
  Operand high_word_;
};

}  // namespace tilec::gpu
