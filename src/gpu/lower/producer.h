#pragma once

#include "gpu/lower/ops.h"

namespace tilec::gpu {

/// Runs the part of a loop's body that a ring's loads depend on, for iterations ahead of the loop's own.
/// Its state is whether it has an iteration left, that iteration's index, and its own copies of carried values.
class Producer {
 public:
  Producer(Context& context, const ir::Op& loop, const RingSchedule& ring)
      : context_(context), b_(context.b), loop_(loop), ring_(ring) {}

  /// Also orders the loads after what came before the loop; nothing in the loop conflicts with them.
  /// Unless the loop `exists`, the producer has no iteration.
  Operands initial_state(Operand exists) const;
  /// Runs one iteration, if there is one left, with `start_loads` at its end. Returns the next state.
  Operands step(const Operands& state, const std::function<void()>& start_loads) const;

 private:
  ir::Values own(const ir::Values& values, size_t skipped) const;

  Context& context_;
  thread::Builder& b_;
  const ir::Op& loop_;
  const RingSchedule& ring_;
};

}  // namespace tilec::gpu
