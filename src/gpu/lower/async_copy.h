#pragma once

#include "gpu/lower/ops.h"

namespace tilec::gpu {

/// A row of mbarriers in shared memory, from its construction to `retire`.
class Mbarriers {
 public:
  /// `arrivals` has the count that completes a phase of each.
  Mbarriers(Context& context, const std::vector<int>& arrivals);

  /// Makes them visible to the other threads; until then only the first warp's elected thread may use them.
  void publish() const;
  void retire() const;

  Operand at(Operand index) const;
  void expect_bytes(Operand index, int bytes) const;
  void arrive(Operand index, Operand guard) const;
  /// Until the phase of this parity is complete. On a fresh barrier, parity 1 counts as complete.
  void wait(Operand index, Operand parity) const;

 private:
  Context& context_;
  thread::BufferId buffer_;
  int count_;
};

/// Runs `body` in the one thread that drives the copy engine. It is the same thread every time.
void in_copy_thread(Context& context, const std::function<void()>& body);

void prefetch_tensor_maps(Context& context);

/// Where the copy engine finds a tile: the coordinates of its first element in the tensor map.
Operands tensor_coordinates(Context& context, const ir::Op& op);
/// From the copy thread, starts the copies of a load, which complete on `barrier`.
void start_tensor_load(Context& context, const ir::Op& load, const Operands& coordinates, Operand destination,
                       Operand barrier);
/// From every thread, starts the cp.async copies of a load. They still need committing.
void start_thread_copies(Context& context, const ir::Op& load, Operand destination);

/// A load that is in no pipeline. It is waited for at its first use.
void lower_async_load(Context& context, const ir::Op& load);
void lower_tensor_store(Context& context, const ir::Op& op);

}  // namespace tilec::gpu
