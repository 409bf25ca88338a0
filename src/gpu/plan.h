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
#include "gpu/pipeline/tensor_copy.h"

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
};

/// Loads of a For loop that run ahead of it, into a ring of slots in shared memory.
struct Pipeline {
  int slots = 0;
  std::vector<const ir::Op*> loads;
  /// With fewer slots than the loop asks for, one is refilled as soon as it has been read, at the price of a barrier.
  bool is_tight = false;
  /// The body's operations that the loads depend on, in order, and the carried values that those need. They run twice:
  /// ahead for the loads, and again in their place if anything else uses them.
  std::vector<const ir::Op*> producer;
  std::vector<size_t> producer_state;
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
  std::unordered_map<const ir::Op*, DotLayout> dots;
  std::unordered_map<const ir::Op*, AsyncCopy> copies;
  std::unordered_map<const ir::Op*, Pipeline> pipelines;  ///< By loop.
  std::vector<TensorMapRecipe> tensor_maps;
  std::vector<Remark> remarks;
  int slot_bytes = 0;  ///< Of the widest ring.
  int ring_bytes = 0;  ///< Of the largest ring.
  /// The same in Triton, where a tile has one slot less unless it goes straight to wgmma. Configs count on that.
  int expected_ring_bytes = 0;
  int least_triton_bytes = 0;  ///< What Triton is sure to need, for the plainest of dots and rings.
};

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

}  // namespace tilec::gpu
