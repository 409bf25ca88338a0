#pragma once

#include <optional>

#include "gpu/lower/async_load.h"
#include "gpu/lower/producer.h"

namespace tilec::gpu {

/// Lowers the loads of one pipelined loop. A producer, with its own index and carried values, runs ahead and fills
/// a ring of slots; the body reads them.
///
/// If only the copy engine fills the ring, a "full" and an "empty" mbarrier guard each slot and the loop has no
/// block-wide barrier, so warp groups drift apart and one's arithmetic overlaps another's dots. With cp.async, the
/// threads wait for their own copies and meet at a barrier.
class Ring {
 public:
  Ring(Context& context, const ir::Op& loop, const RingSchedule& schedule);

  /// Emits the first fill for a run of the loop, if there `is_one`, and returns the producer's state after it.
  Operands fill(Operand is_one = kTrue);
  /// Before the loop. `state` is what `fill` gave.
  void enter(const Operands& state);

  /// What the loop must carry for the ring.
  Operands variables() const;

  /// Waits for this iteration's slot, and defines the loads' results there.
  void begin_iteration();
  /// Refills the slot that has become free: the previous one if the ring lags, otherwise the current one.
  void release();
  /// The next values of `variables()`.
  Operands advance() const;
  /// After the loop's last run, once all dots are done.
  void finish();

 private:
  /// A place in the ring. The parity flips each time that it wraps.
  struct Cursor {
    Operand slot;
    Operand parity;
  };

  Cursor next(const Cursor& cursor) const;
  Operand slot_address(size_t load, Operand slot) const;
  /// Runs the producer for one iteration, if there is one left, and returns its next state.
  Operands produce(const Operands& state, Operand slot, std::optional<Operand> empty_parity);

  void mark_slots(bool writes) const;

  Context& context_;
  thread::Builder& b_;
  const ir::Op& loop_;
  const RingSchedule& schedule_;
  Producer producer_;
  std::vector<SharedTile> rings_;      ///< One for each load.
  std::optional<Mbarriers> barriers_;  ///< "Full" for each slot, then "empty".
  Operands state_;                     ///< The producer's.
  Cursor read_;
  Cursor write_;
  Operands produced_;
};

}  // namespace tilec::gpu
