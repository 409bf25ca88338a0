#pragma once

#include "gpu/lower/ops.h"

namespace tilec::gpu {

/// Applies the region of a Reduce, Scan or AllReduce. An element is one register from each of the operation's tiles.
class Combiner {
 public:
  Combiner(Context& context, const ir::Op& op) : context_(context), op_(op), simple_(ir::simple_combiner(op)) {}

  std::optional<ir::OpKind> simple() const { return simple_; }

  /// The operation's tiles, in the layout that they share.
  Tiles operands() const;
  Operands combine(const Operands& left, const Operands& right) const;
  /// For two threads that combine each other's elements. It fuses nothing, or they would round differently.
  Operands combine_mutually(const Operands& own, const Operands& other) const;
  /// The element of the lane whose number differs in bit `lane_bit`.
  Operands neighbour(const Tiles& tiles, const Operands& own, int lane_bit) const;
  /// Combines a pair held by two threads, so that both get the same result.
  Operands combine_pair(const Operands& own, const Operands& other, Operand own_is_right) const;
  Operands select(Operand condition, const Operands& if_true, const Operands& if_false) const;

  static Operands element(const Tiles& tiles, uint32_t index);
  /// Tiles like `model` in `layout`, with the element that `make(index)` gives for each register.
  static Tiles build(const Tiles& model, const Layout& layout, const std::function<Operands(uint32_t)>& make);
  /// `layout` with the warp bits in `mask` moved to lanes that hold copies, or else to registers.
  static Layout gathered_from_warps(const Layout& layout, uint32_t mask);

 private:
  Context& context_;
  const ir::Op& op_;
  std::optional<ir::OpKind> simple_;
};

/// Whether one `redux` reduces a whole warp's elements.
bool has_warp_instruction(const Combiner& combiner, int bits);
/// Combines along the bits of `mask` that are in registers, then along those in lanes. The lanes then hold copies.
Tiles reduce_within_warps(Context& context, const Combiner& combiner, Tiles tiles, uint32_t mask);

}  // namespace tilec::gpu
