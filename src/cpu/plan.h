#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cpu/elements/libdevice.h"
#include "cpu/elements/loops.h"
#include "cpu/tile.h"
#include "ir/function.h"
#include "sim/inline_asm.h"

namespace tilec::cpu {

class Program;
struct Step;

using StepAction = void (*)(Program&, const Step&);

/// Tries to give an operation's result without writing out its elements, and says whether it did.
using SymbolicRule = bool (*)(Program&, const ir::Op&);

/// What the executor needs to tell whether a While loop is waiting for another program.
struct WaitInfo {
  /// The positions of the carried values that can affect the loop's condition or its effects.
  std::vector<int> steering;
  /// The loop has an atomic or a volatile load, so it may be waiting even while those values change.
  bool polls = false;
  bool may_suspend = true;
  int slot = 0;  ///< Numbers the function's While loops.
};

/// What only a few kinds of step need.
struct StepDetail {
  LibdeviceFunction libdevice;
  std::optional<sim::InlineAsm> inline_asm;
  std::vector<int> pack_order;
  WaitInfo wait;
  /// The region of a Reduce or Scan is straight-line scalar arithmetic, so it can run on whole arrays.
  bool is_lanewise = false;
  ElementLoop conversions[4] = {};  ///< For a Dot: of each operand to the working type, and of the result back.
};

/// One instruction of a plan: an operation, or one edge of structured control flow.
struct Step {
  StepAction action = nullptr;
  const ir::Op* op = nullptr;
  ElementLoop loop = nullptr;
  SymbolicRule symbolic = nullptr;
  const ir::Block* block = nullptr;  ///< The region that this step closes.
  uint32_t target = 0;               ///< Where it may jump.
  int cost = 1;                      ///< Roughly its time in nanoseconds, which paces polling.
  bool is_observed = false;
  bool is_lanewise = false;  ///< It is in a region that runs on whole arrays.
  ir::Values last_uses;      ///< Tiles whose buffers can be freed after it.
  std::unique_ptr<StepDetail> detail;
};

/// A function as a flat list of steps. Control flow is jumps, so a program can stop at any step and go on later.
class Plan {
 public:
  explicit Plan(const ir::Function& source);

  /// Whether the line at `where` has not been warned about before.
  bool is_first_warning(const SourceLocation& where) const;

  ir::Function function;
  std::vector<TileType> types;  ///< By value.
  std::vector<Step> steps;
  /// The steps before it give the same in every program, so a Program that is reused skips them.
  uint32_t first_varying_step = 0;
  int while_loops = 0;
  bool has_inline_asm = false;
  bool inspects = false;
  mutable std::vector<uint8_t> probe_flags;  ///< Accessed atomically.

 private:
  mutable std::mutex warned_mutex_;
  mutable std::set<std::pair<std::string, uint32_t>> warned_;
};

}  // namespace tilec::cpu
