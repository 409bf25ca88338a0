#pragma once

#include "gpu/lower/mbarriers.h"

namespace tilec::gpu {

/// One tile in shared memory, through which the warps that compute hand a store to the warp that makes it.
class Outbox {
 public:
  Outbox(Context& context, const ir::Op& store);

  /// Each warp waits until the tile before has left, and writes its part.
  void put() const;
  /// Waits for all parts, and stores them.
  void send() const;

 private:
  static constexpr Operand kFull{0, Width::B32, false, 0};
  static constexpr Operand kEmpty{0, Width::B32, false, 1};

  /// The parity of this round. It flips for the next.
  Operand next_round() const;

  Context& context_;
  const ir::Op& store_;
  Mbarriers barriers_;
  Operand parity_;
  SharedTile tile_;
};

}  // namespace tilec::gpu
