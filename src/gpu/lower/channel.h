#pragma once

#include "gpu/lower/async_load.h"

namespace tilec::gpu {

/// A place in a ring. The parity flips each time that it wraps.
struct Cursor {
  Operand slot;
  Operand parity;

  Operands both() const { return {slot, parity}; }
  Cursor next(thread::Builder& b, int slots) const;
};

/// The slots of a ring in shared memory: a row of them for each load.
class Slots {
 public:
  Slots(Context& context, const RingSchedule& ring);

  Operand address(size_t load, Operand slot) const;
  /// Says that the results of `ring`'s loads are in this slot.
  void define_loads(const RingSchedule& ring, Operand slot) const;
  void mark(bool writes) const;

 private:
  Context& context_;
  const RingSchedule& ring_;
  std::vector<SharedTile> rows_;
};

/// Where a loop's body gets the tiles that were loaded ahead of it.
class Feed {
 public:
  virtual ~Feed() = default;

  /// What the loop must carry for it.
  virtual Operands variables() const = 0;
  /// Waits for this iteration's slot, and defines the loads' results there.
  virtual void begin_iteration() = 0;
  /// Gives up a slot: the previous one if the ring lags, otherwise the current one.
  virtual void release() = 0;
  /// The next values of `variables()`.
  virtual Operands advance() const = 0;
  /// After the loop, if it ran, once all dots are done.
  virtual void leave() {}
};

/// A ring between the producer warp and the others. It lasts from the kernel's start to the end of its last loop, and
/// each side keeps its place in it from one loop to the next.
class Channel {
 public:
  Channel(Context& context, const RingSchedule& ring);

  const Slots& slots() const { return slots_; }
  /// This side's place between loops, in variables that may only be copied and assigned.
  const Cursor& cursor() const { return cursor_; }
  Cursor next(const Cursor& cursor) const { return cursor.next(context_.b, count_); }
  /// The slot before that of `cursor`.
  Operand before(const Cursor& cursor) const;

  // ---- The producer's side

  /// Waits until the slot is free, and starts `ring`'s loads into it.
  void fill(const RingSchedule& ring, const Cursor& at) const;

  // ---- The others'

  void await(const Cursor& at) const { barriers_.wait(at.slot, at.parity); }
  /// Each warp says that it has left the slot.
  void leave(Operand slot, Operand guard) const;

 private:
  Context& context_;
  int count_;
  Slots slots_;
  Mbarriers barriers_;  ///< "Full" for each slot, then "empty".
  Cursor cursor_;
};

/// One loop's use of a channel.
class ChannelReader : public Feed {
 public:
  ChannelReader(Context& context, const ir::Op& loop, const RingSchedule& ring);

  Operands variables() const override { return at_.both(); }
  void begin_iteration() override;
  void release() override;
  Operands advance() const override { return channel_.next(at_).both(); }
  void leave() override;
  /// After the loop, whether or not it ran.
  void finish() const;

 private:
  void leave(Operand slot, Operand guard) const;

  Context& context_;
  const ir::Op& loop_;
  const RingSchedule& ring_;
  const Channel& channel_;
  Cursor at_;
};

}  // namespace tilec::gpu
