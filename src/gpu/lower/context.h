#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <unordered_set>
#include <vector>

#include "gpu/module.h"
#include "gpu/schedule/plan.h"
#include "gpu/thread/builder.h"

namespace tilec::gpu {

using thread::Access;
using thread::i32;
using thread::i64;
using thread::kFalse;
using thread::kTrue;
using thread::Operand;
using thread::OperandList;
using thread::Operands;
using thread::Width;

/// A tile in registers, one element in each.
struct Tile {
  Layout layout;
  Operands registers;
  int bits = 32;  ///< Of one element.

  /// The register whose element has these index bits.
  Operand at(uint32_t index) const { return registers[layout.register_of(index)]; }
  /// The same registers picked for a layout with the same threads, from the elements whose other bits are `fixed`.
  Tile arranged(const Layout& other, uint32_t fixed = 0) const;
  int element_bytes() const { return (bits + 7) / 8; }
};

using Tiles = std::vector<Tile>;

/// A tile in shared memory.
struct SharedTile {
  Operand address;
  SharedLayout layout;
  std::optional<thread::BufferId> buffer;  ///< None in a ring, whose accesses the pipeline orders.
};

class Channel;

/// The state of lowering one kernel to the thread IR: where each tile IR value is, and how to get it in any layout.
class Context {
 public:
  /// It emits the code of these warps, which count their threads from 0 and have a barrier of their own.
  Context(Plan& decisions, const thread::Warps& warps);

  // ---- Values

  const ir::Type& type(ir::Value value) const { return function.type(value); }
  const Layout& layout_of(ir::Value value) const { return plan.layouts[value.id]; }
  Layout uniform() const { return Layout::uniform(plan.thread_bits); }

  /// The elements that `layout` names, which need not be all of them. A conversion happens once, and is placed where
  /// the value is defined, so outside any loop that only reads it.
  Tile get(ir::Value value, const Layout& layout);
  /// A scalar, or the first element of a tile.
  Operand scalar(ir::Value value) { return get(value, uniform()).registers[0]; }
  /// The layout in which `value` costs nothing to get.
  Layout held_layout(ir::Value value) const;

  /// `await` completes the work that produces the value. It runs once, before the first use.
  void define(ir::Value value, Tile tile, std::function<void()> await = {});
  void define(ir::Value value, SharedTile tile, std::function<void()> await = {});
  void define_scalar(ir::Value value, Operand operand) {
    define(value, Tile{uniform(), {operand}, type(value).bits()});
  }
  /// Notes that a value which is not stored comes into scope here.
  void declare(ir::Value value);
  /// The result of a Constant, an Arange, a change of shape or an elementwise operation, in a compact layout.
  Tile evaluate(const ir::Op& op, const Layout& layout);
  /// The registers of a stored value, even if they are still being written.
  const Tile& unawaited(ir::Value value) const { return bindings_[value.id].tiles[0].tile; }
  bool is_unawaited(ir::Value value) const { return static_cast<bool>(bindings_[value.id].await); }
  /// Completes every load from `roots` into shared memory that is still under way, other than a ring's.
  void await_copies(analysis::Aliasing::Roots roots = ~analysis::Aliasing::Roots{0});
  /// Completes every copy and dot that is still under way.
  void await_all();

  /// Where `value` is, if it or the tile that it is a view of was loaded into shared memory.
  std::optional<SharedTile> in_shared(ir::Value value);
  /// `value` in shared memory in this form, written there once, where it is defined.
  /// `before_write` runs once the value is ready to be written.
  SharedTile staged(ir::Value value, const PanelForm& form,
                    const std::function<void(thread::BufferId)>& before_write = {});

  /// Runs `body` with the values defined in `loop` unbound, so that it can lower another iteration.
  void in_other_iteration(const ir::Op& loop, const std::function<void()>& body);

  // ---- Threads

  Operand thread_id();
  /// The warp's number, in a form that the assembler knows to be the same in all lanes.
  Operand warp_id();
  /// `map` applied to the thread's number, or to `number`.
  Operand thread_offset(const LinearMap& map) { return apply(map, thread_id()); }
  Operand apply(const LinearMap& map, Operand number);
  Operand thread_bit(int bit);
  /// True in the one thread among the copies that has all of `replica_bits` clear.
  Operand is_first_of(uint32_t replica_bits);
  /// The thread bits along which a value in `layout` is copied. A thread-level kernel has no copies.
  uint32_t copies_in(const Layout& layout) const { return function.is_thread_level() ? 0 : layout.replica_bits(); }
  Operand is_leader() { return is_first_of(copies_in(uniform())); }
  int thread_count() const { return plan.threads; }
  /// The state space of a Load, Store or atomic: ".global", ".shared", or "" for a generic address.
  std::string_view space_of(const ir::Op& access) const;

  /// About the operation being lowered.
  void remark(std::string topic, std::string message) {
    plan.remarks.push_back({function.location(b.location()).source, std::move(topic), std::move(message)});
  }

  /// Identifies "the same addresses from the same threads", for thread::Access.
  uint32_t owner_id(ir::Value pointers, const Layout& layout);
  /// At the end of a loop's body: marks the owners that may give an address to another thread in a later iteration.
  void disown_moving_pointers(const ir::Op& loop);

  Plan& plan;
  const ir::Function& function;
  const Schedule& schedule;
  const Target& target;
  thread::Builder b;
  ModuleSymbols module;
  bool may_fuse;  ///< Whether a float add may absorb the multiply before it.

  bool has_own_scalars = false;  ///< Whether a scalar may differ between threads; see analysis/divergence.h.
  std::unordered_set<uint32_t> racy_controls;

  bool is_producer = false;  ///< While the producer warp's code is emitted.
  bool looks_ahead = false;  ///< Within `in_other_iteration`.
  std::vector<std::shared_ptr<Channel>> channels;

  /// What the all-reduces that were given no scratch share: two halves, which they take in turn.
  struct ReductionScratch {
    Operand address;
    Operand next_offset;  ///< A variable.
    int half_bytes = 0;
  } reduction_scratch;

  struct TensorMemory {
    Operand address;
    Operand signals;  ///< The shared address of the mbarriers that dots signal.
    Operand groups;   ///< A variable that counts those committed. Only effects may read it.
  } tensor_memory;

  /// A committed group of wgmma or tcgen05 instructions that has not been waited for.
  struct RunningDot {
    const ir::Op* dot;
    std::vector<thread::BufferId> reads;
  };
  std::deque<RunningDot> running_dots;  ///< Oldest first.
  /// For a dot that keeps running into the next iteration: the loop's own registers, in which it accumulates.
  std::map<const ir::Op*, Tile> carried_accumulators;
  std::optional<thread::BufferId> lingering_store;  ///< The tile that it reads.
  /// Runs once, when the next dot has its operands ready and is about to start.
  std::function<void()> before_next_wgmma;

 private:
  struct Binding {
    struct InRegisters {
      Tile tile;
      thread::BlockId scope;
    };
    struct Staged {
      SharedTile tile;
      thread::BlockId scope;
    };

    thread::BlockId scope = 0;
    std::vector<InRegisters> tiles;  ///< As defined, then as converted.
    std::optional<SharedTile> shared;
    std::vector<Staged> staged;
    std::function<void()> await;
  };

  Binding& rebind(ir::Value value, std::function<void()> await);
  void await(Binding& binding);

  std::vector<Binding> bindings_;
  ir::Values unawaited_;
  std::vector<std::pair<ir::Value, Layout>> owners_;
  Operand warp_id_;
  bool has_shared_arrays_ = false;
};

}  // namespace tilec::gpu
