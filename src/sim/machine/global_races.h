#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "sim/machine/warp.h"
#include "sim/simulator.h"
#include "support/happens_before.h"

namespace tilec::sim {

/// Finds races between the threads of a launch on global memory. All its blocks must run on one host thread.
///
/// Barriers order the threads of a block. A release or an acquire by any thread counts for its whole block.
class GlobalRaces {
 public:
  enum class Mode : uint8_t { Read, StrongRead, Atomic, Write };

  explicit GlobalRaces(std::vector<MemoryRange> never_written) : never_written_(std::move(never_written)) {}

  /// Records one lane's access. A write that leaves memory as it was races with nothing earlier.
  void record(Warp& warp, const Instruction& instruction, int lane, uint64_t address, uint32_t size, Mode mode,
              bool changes = true);
  /// From the first fence on, every strong access counts as an acquire and a release.
  void note_fence() { has_fence_ = true; }

 private:
  using Node = HappensBefore::Node;
  static constexpr uint32_t kWord = 4;

  struct Access {
    uint64_t block;
    Node moment;
    Time time;
    uint32_t pc;
    uint16_t thread;
    uint8_t bytes;  ///< A bit for each byte of the word.
    Mode mode;
  };

  struct BlockState {
    Node now = 0;
    Node released = 0;  ///< Its moment at its latest release.
    Node settled = 0;   ///< What `released` was at its latest acquire.
  };

  bool is_ordered(const Access& earlier, const Access& later, Warp& warp, const BlockState& state);
  void visit_word(Warp& warp, const Access& access, uint64_t word, bool changes, const BlockState& state);

  std::vector<MemoryRange> never_written_;
  bool has_fence_ = false;
  HappensBefore order_;
  uint64_t searching_block_ = 0;
  std::unordered_map<uint64_t, BlockState> blocks_;
  std::unordered_map<uint64_t, Node> released_;              ///< By address.
  std::unordered_map<uint64_t, std::vector<Access>> words_;  ///< The last write, and some accesses since.
};

}  // namespace tilec::sim
