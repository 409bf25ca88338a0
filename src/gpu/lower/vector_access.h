#pragma once

#include "gpu/lower/context.h"

namespace tilec::gpu {

/// The pointers and masks of a global access, one for each vector.
class VectorAccess {
 public:
  VectorAccess(Context& context, const ir::Op& op);

  size_t count() const { return pointers.size(); }
  /// The elements of vector `index`, from a tile in `layout`.
  OperandList elements(const Tile& tile, size_t index) const {
    return std::span(tile.registers).subspan(index * length, length);
  }
  /// For each vector, how many of its bytes the mask lets through.
  Operands unmasked_bytes() const;
  /// Runs `body` in the few threads where the mask ends inside a vector. It gets the vector's number, and a guard for
  /// each of its elements but the last.
  void for_each_partial(const std::function<void(size_t, const Operands&)>& body) const;
  /// Declares the access to the barrier analysis.
  void mark(Access::Order order = Access::Order::None) const;

  Layout layout;  ///< With each vector's elements in consecutive registers.
  Layout starts;  ///< Of each vector's first element.
  size_t length = 1;
  int bytes = 0;  ///< Of one vector.
  Operands pointers;
  Operands masks;  ///< Whether all of a vector is accessed. For a write, true in only one of the threads that hold it.

 private:
  bool may_end_inside() const;
  /// True in the threads that make the access.
  Operand takes_part() const;

  Context& context_;
  const ir::Op& op_;
  ir::Value mask_;
  const analysis::FactTable* facts_ = nullptr;  ///< What the vectors rest on.
};

}  // namespace tilec::gpu
