#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "sim/simulator.h"

namespace tilec::sim {

/// The PTX of one `tl.inline_asm_elementwise`, ready to run on arrays. Safe to run from many threads at once.
///
/// Each instance of the snippet takes `pack` consecutive elements of every operand and gives as many of every result.
/// As in Triton, elements under four bytes wide share registers of up to 32 bits, first element lowest; `$0` onward
/// name the results' registers and then the operands'. Instances run 32 at a time, as the lanes of a warp.
class InlineAsm {
 public:
  struct Signature {
    std::vector<int> result_bytes;   ///< The size of one element of each result: 1, 2, 4 or 8.
    std::vector<int> operand_bytes;  ///< Likewise. A boolean is one byte, 0 or 1.
    int pack = 1;
  };

  /// `constraints` is LLVM's list, such as "=r,r,r". Throws ExecutionError at `where` if the text is malformed, uses an
  /// unknown instruction or does not match the signature.
  InlineAsm(std::string_view text, std::string_view constraints, Signature signature, const SourceLocation& where);

  /// The block that the snippet sees itself in.
  struct Place {
    std::array<uint32_t, 3> grid;
    uint64_t block;  ///< Its position in the grid, x fastest.
  };

  /// Runs on `count` elements of each dense array. Loads and stores in the snippet may touch only `memory`.
  void run(std::span<void* const> results, std::span<const void* const> operands, int64_t count,
           std::span<const MemoryRange> memory = {}, const Place& place = {{1, 1, 1}, 0}) const;

  /// Whether each result seems to come from the operands at its own position alone, so that any elements may share an
  /// instance. It is tried on random bits, so the snippet must not branch or touch memory.
  bool keeps_positions_apart() const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace tilec::sim
