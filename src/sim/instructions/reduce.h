#pragma once

// The operations of atom, red, redux and cp.reduce.

#include <cstddef>
#include <cstdint>

#include "sim/ptx/decoder.h"

namespace tilec::sim {

enum class ReduceOp : uint8_t { Add, Min, Max, And, Or, Xor, Increment, Decrement, Exchange, CompareExchange };

/// Takes the suffix that names the operation, and stores it in the instruction's `mode`.
ReduceOp decode_reduce_op(Decoder& decoder);

struct Reduction {
  ReduceOp op = ReduceOp::Add;
  Type type = Type::U32;
  bool flush_subnormals = false;  ///< Of f32. The GPU does so in global memory, and not in shared.

  /// The new contents of memory. `expected` is for CompareExchange alone.
  uint64_t combine(uint64_t old, uint64_t value, uint64_t expected = 0) const;

  struct Outcome {
    uint64_t old = 0;
    bool changed = false;
  };
  /// Updates host memory atomically.
  Outcome apply(std::byte* target, uint64_t value, uint64_t expected = 0) const;
};

}  // namespace tilec::sim
