#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "gpu/target.h"
#include "ir/type.h"

namespace tilec::gpu {

/// One family of tensor-core instructions, for operands of one width.
struct TensorCore {
  enum class Unit : uint8_t { Tcgen05, Wgmma, Mma, Fma };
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

  bool is_scaled = false;  ///< It takes block scales. Its i8 elements are then pairs of fp4, and `k` counts those.

  int warps() const { return std::min((m + 15) / 16, 4); }
};

/// Fastest first.
std::span<const TensorCore> tensor_cores();

}  // namespace tilec::gpu
