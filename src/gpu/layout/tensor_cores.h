#pragma once

#include <span>
#include <string_view>

#include "gpu/target.h"
#include "ir/type.h"

namespace tilec::gpu {

/// One family of tensor-core instructions, for operands of one width.
struct TensorCore {
  enum class Unit : uint8_t { Wgmma, Mma, Fma };
  /// Where it reads its operands.
  enum class Operands : uint8_t { Registers, BInShared };

  /// Which element each register and lane holds, as bits of its position, lowest first: "k1" is bit 1 of k.
  struct Fragment {
    std::string_view registers;
    std::string_view lanes;
  };

  Unit unit;
  ir::Scalar operand;
  bool Target::*needs;  ///< Null if every target has it.
  int m, n, k;          ///< With BInShared, `n` is the most.
  std::string_view sum_type;
  Operands operands;
  bool reads_transposed;  ///< From shared memory.
  Fragment a, b, sum;     ///< For one warp and 8 columns.

  int warps() const { return (m + 15) / 16; }
};

/// Fastest first.
std::span<const TensorCore> tensor_cores();

}  // namespace tilec::gpu
