#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/aliasing.h"
#include "analysis/facts.h"
#include "analysis/uses.h"
#include "gpu/compile.h"
#include "gpu/layout/dot_layout.h"
#include "gpu/layout/global_access.h"
#include "gpu/schedule/schedule.h"
#include "gpu/tma/tensor_copy.h"

namespace tilec::gpu {

/// How a value comes to be in registers.
enum class Residence : uint8_t {
  Stored,  ///< Computed where it is defined, in its assigned layout.
  View,    ///< A reshape or transpose of a stored tile, which moves no data until it is used.
  /// Cheap arithmetic on ranges, scalars and broadcasts. It has no layout, and each user computes it in its own.
  Recomputed,
};

/// A load that lands in shared memory without passing through registers, or a store that leaves from there.
struct AsyncCopy {
  PanelForm form;
  std::optional<TensorCopy> tensor;  ///< By the copy engine; otherwise by cp.async.
  int map = 0;                       ///< For `tensor`, its place among the kernel's tensor maps.
  bool lingers = false;              ///< A store that may go on reading its tile into the next iteration of its loop.
};

/// Everything that is decided about an optimised function before any instruction is emitted.
/// Lowering is correct for any layouts; the plan only makes it fast.
struct Plan {
  /// Every ring gets `extra_slots` more than its loop asks for.
  Plan(const ir::Function& source, const Options& target, int extra_slots);

  GlobalAccess access(const ir::Op& op) const;
  const AsyncCopy* copy_of(const ir::Op& op) const;
  /// The load or other value that `value` is a view of, or itself.
  ir::Value viewed(ir::Value value) const;
  void remark(const ir::Op& op, std::string topic, std::string message);

  const ir::Function& function;
  const Options& options;
  int threads;  ///< In a block. It is a power of two unless the kernel is thread-level.
  int thread_bits;
  analysis::Uses uses;
  analysis::FactTable facts;
  analysis::Aliasing aliasing;

  std::vector<Residence> residence;  ///< By value.
  std::vector<Layout> layouts;       ///< By value; unused for recomputed ones.
  std::unordered_map<const ir::Op*, Layout> access_layouts;
  DotLayouts dots;
  std::unordered_map<const ir::Op*, AsyncCopy> copies;
  std::vector<TensorMapRecipe> tensor_maps;
  std::vector<Remark> remarks;
  Schedule schedule;
};

/// Chooses each dot's multiplier. One with scales gets Fma, and cannot be lowered, if no instruction takes it.
DotLayouts lay_out_dots(const ir::Function& function, const analysis::Uses& uses, const Options& options,
                        int thread_bits);

/// Whether `value` reaches the A or B operand of a dot, with no other dot, load or reduction on the way.
bool feeds_dot(const analysis::Uses& uses, ir::Value value);

/// Whether the copy engine beats cp.async on a pointer load in a ring. Fetching a map and setting up mbarriers slows a
/// small program.
bool suits_copy_engine(const ir::Function& function, const analysis::Uses& uses, const ir::Op& load,
                       const Options& options);

/// Chooses the loads that go straight to shared memory, and the loops in which they run ahead.
void plan_async_loads(Plan& plan, int extra_slots);

/// Gives every stored tile and every access a layout.
///
/// Tiles joined by elementwise operations and control flow form groups. Dots, then accesses from the largest down,
/// claim their group, and the layout spreads from there through changes of shape to whatever is still unclaimed.
/// Where two claims meet, lowering converts.
void assign_layouts(Plan& plan);

/// Hands to the copy engine the descriptor stores, and in a kernel that uses it anyway, the stores of tiles
/// that are not held in a coalesced layout.
void plan_async_stores(Plan& plan);

/// The form in which wgmma can read an operand that is laid out as `shared`, if there is one.
std::optional<PanelForm> readable_form(const ir::Type& type, DotLayout::Side side, const SharedLayout& shared);

/// Once layouts are known, decides how dots get their operands, which of them overlap, and when rings are refilled.
void schedule_dots(Plan& plan);

/// Lets the ring of a loop inside another start during the outer loop's iteration before, and the stores after it
/// linger.
void overlap_nested_loops(Plan& plan);

/// A guess at the registers of each thread, from the sums that a block of dots holds at once.
int likely_registers(const Plan& plan);

/// Hands every ring to a producer warp, if one can fill them all.
void plan_producer_warp(Plan& plan);

std::string print_schedule(const Plan& plan);

}  // namespace tilec::gpu
