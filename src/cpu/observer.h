#pragma once

#include <cstdint>
#include <string>

#include "ir/function.h"

namespace tilec::cpu {

class Access;
class Program;

/// What ends an ordinary launch with an ExecutionError.
enum class Fault : uint8_t { Assert, BadDescriptor, Misaligned, Deadlock };

/// Watches a launch, which then runs on one thread. Programs run in the order of their ids, x fastest, except that one
/// which waits in a loop is set aside and resumed later. Nothing inside the region of a Reduce or Scan is seen,
/// and integer arithmetic that is the same in every program may be seen just once, ahead of its place.
class Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() = default;

  /// Whether the elements of `value` should outlive its last use, until the program ends or defines it again.
  virtual bool retains(ir::Value) const { return false; }

  /// A program is about to start, or to go on after others have run.
  virtual void enter(Program&, bool /*is_first_time*/) {}

  /// `value` is about to decide the way through the If, For or While `op`.
  virtual void branch(Program&, const ir::Op&, ir::Value) {}

  /// `op` is about to touch memory. The observer may drop lanes.
  virtual void access(Program&, const ir::Op&, Access&) {}

  /// `op`, which is not control flow, has run. Its operands are still there, and so is Program::access().
  virtual void after(Program&, const ir::Op&) {}

  /// Returns true to take the fault over. Then a failed assertion ends its program, a deadlock ends the launch,
  /// misaligned lanes are dropped, and a bad descriptor is used as it is.
  virtual bool absorbs(Program&, const ir::Op&, Fault, int /*lane*/, const std::string& /*message*/) { return false; }
};

}  // namespace tilec::cpu
