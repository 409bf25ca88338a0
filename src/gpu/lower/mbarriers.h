#pragma once

#include "gpu/lower/context.h"

namespace tilec::gpu {

/// A row of mbarriers in shared memory, from its construction to `retire`.
class Mbarriers {
 public:
  /// `arrivals` has the count that completes a phase of each. Permanent ones are published by a barrier of the
  /// caller's, and never retired.
  Mbarriers(Context& context, const std::vector<int>& arrivals, bool is_permanent = false);

  /// Makes them visible to the other threads; until then only the first warp's elected thread may use them.
  void publish() const;
  void retire() const;
  /// Once every thread is done with them, makes them fresh again.
  void reset() const;

  Operand at(Operand index) const;
  void expect_bytes(Operand index, int bytes) const;
  void arrive(Operand index, Operand guard) const;
  /// Until the phase of this parity is complete. On a fresh barrier, parity 1 counts as complete.
  void wait(Operand index, Operand parity) const;

 private:
  void initialise() const;

  Context& context_;
  thread::BufferId buffer_;
  std::vector<int> arrivals_;
};

void in_first_warp(Context& context, const std::function<void()>& body);
/// Runs `body` in the one thread that sets up mbarriers and drives the copy engine. It is the same thread every time.
void in_copy_thread(Context& context, const std::function<void()>& body);

}  // namespace tilec::gpu
