#pragma once

#include "gpu/lower/channel.h"

namespace tilec::gpu {

/// A loop's last wgmma, which is made ready in one iteration and started in the next. See LoopSchedule::deferred.
class DeferredDot {
 public:
  DeferredDot(Context& context, const ir::Op& loop, const ir::Op& dot, const ChannelReader& reader);

  /// What the loop must carry for it: A, packed.
  const Operands& variables() const { return left_; }
  /// Whether `op` computes A. It had better follow the wait for the dot before, whose registers it can then take.
  bool overwrites_left(const ir::Op& op) const { return !op.results.empty() && op.result() == dot_.operands[0]; }

  /// In the dot's place. Puts its accumulator into `sum`, and returns the next values of `variables()`.
  Operands make_ready(const Tile& sum) const;
  /// Starts the dot of the iteration before, if there `is_one`.
  void start(const Tile& sum, Operand is_one) const;

 private:
  Context& context_;
  const ir::Op& loop_;
  const ir::Op& dot_;
  const ChannelReader& reader_;
  Layout layout_;  ///< Of A.
  int bits_;
  Operands left_;
};

}  // namespace tilec::gpu
