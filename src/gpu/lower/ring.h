#pragma once

#include <optional>

#include "gpu/lower/channel.h"
#include "gpu/lower/producer.h"

namespace tilec::gpu {

/// Lowers the loads of one pipelined loop. A producer, with its own index and carried values, runs ahead and fills
/// a ring of slots; the body reads them.
///
/// If only the copy engine fills the ring, a "full" and an "empty" mbarrier guard each slot and the loop has no
/// block-wide barrier, so warp groups drift apart and one's arithmetic overlaps another's dots. With cp.async, the
/// threads wait for their own copies and meet at a barrier.
class Ring : public Feed {
 public:
  Ring(Context& context, const ir::Op& loop, const RingSchedule& schedule);

  /// Emits the first fill for a run of the loop, if there `is_one`, and returns the producer's state after it.
  Operands fill(Operand is_one = kTrue);
  /// Before the loop. `state` is what `fill` gave.
  void enter(const Operands& state);

  Operands variables() const override;
  void begin_iteration() override;
  /// Also refills that slot.
  void release() override;
  Operands advance() const override;

  /// After the loop's last run, once all dots are done.
  void finish();

 private:
  /// Runs the producer for one iteration, if there is one left, and returns its next state.
  Operands produce(const Operands& state, Operand slot, std::optional<Operand> empty_parity);

  Context& context_;
  thread::Builder& b_;
  const ir::Op& loop_;
  const RingSchedule& schedule_;
  Producer producer_;
  Slots slots_;
  std::optional<Mbarriers> barriers_;  ///< "Full" for each slot, then "empty".
  Operands state_;                     ///< The producer's.
  Cursor read_;
  Cursor write_;
  Operands produced_;
};

}  // namespace tilec::gpu
