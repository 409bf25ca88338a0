#pragma once

#include "gpu/lower/context.h"

namespace tilec::gpu {

/// Keeps two warp groups half an iteration apart, so that one's arithmetic overlaps the other's dots. A group passes
/// the turn on once it has started an iteration's first dots. It takes the turn before the dots that run into the next
/// iteration, or if there are none, before those first ones.
/// The second group leads, since the first may hold the thread that refills a slot once both have left it.
/// Each group passes and waits in strict alternation, from one loop into the next too: a barrier would take two passes
/// in a row for the arrival of both groups.
class Turns {
 public:
  Turns(Context& context, bool has_running_dots);

  void begin_iteration(Operand is_first);
  /// Before the running dots.
  void take(Operand goes_on);
  void pass();
  /// After the loop, if it ran.
  void finish();

 private:
  void emit(std::string_view instruction, Operand guard);

  thread::Builder& b_;
  bool has_running_dots_;
  Operand trails_;
  thread::TurnTaking record_;
};

}  // namespace tilec::gpu
