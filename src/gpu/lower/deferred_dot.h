#pragma once

#include "gpu/lower/channel.h"
#include "gpu/lower/ops.h"

namespace tilec::gpu {

/// A loop's running dots, where they are made ready in one iteration and started in the next. See LoopSchedule::defers.
class DeferredDots {
 public:
  DeferredDots(Context& context, const ir::Op& loop, const CarriedValues& carried, const ChannelReader& reader);

  /// What the loop must carry for them: each A, packed.
  const Operands& variables() const { return words_; }
  /// The next values of `variables()`.
  Operands advance() const;
  /// Whether `op` computes an A. It had better follow the wait for the dots before, whose registers it can then take.
  bool computes_operand(const ir::Op& op) const;

  /// Starts the dots of the iteration before, if there `is_one`.
  void start(Operand is_one) const;

 private:
  Context& context_;
  const ir::Op& loop_;
  const std::vector<LoopSchedule::Running>& dots_;
  const CarriedValues& carried_;
  const ChannelReader& reader_;
  Layout layout_;  ///< Of each A.
  ir::Values operands_;
  Operands words_;
};

}  // namespace tilec::gpu
