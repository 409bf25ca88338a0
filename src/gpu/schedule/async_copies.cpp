#include <fmt/core.h>

#include <algorithm>

#include "gpu/schedule/plan.h"
#include "gpu/schedule/producer_slice.h"
#include "ir/im2col.h"
#include "ir/view_access.h"
#include "passes/fold.h"
#include "support/bits.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

/// Below this, the copy engine's fixed cost for each tile outweighs the instructions that it saves.
constexpr int kSmallestTensorCopy = 2048;

/// Whether the kernel asked for the copy engine, by a view access that was kept or by an im2col load that suits it.
bool is_meant_for_engine(const Plan& plan, const Op& op) {
  if (ir::is_view_access(op.kind)) return true;
  return ir::Im2col::of(plan.function, op) != nullptr && has_copy_engine(plan.options) &&
         std::holds_alternative<TensorCopy>(plan_tensor_copy(plan.function, plan.facts, op, plan.options)) &&
         !must_stay_in_order(plan.function, plan.uses, plan.aliasing, op);
}

/// Whether a load is a row beside the engine's tiles in a loop of two warp groups, as are the sums of attention's
/// backward pass. By cp.async it would make the groups meet in every trip.
bool spares_a_barrier(const Plan& plan, const Op& op, const ir::Type& tile) {
  const auto takes_engine = [&](const Op* other) {
    return other->kind == OpKind::Load && bytes_of(plan.function.type(other->result())) >= kSmallestTensorCopy &&
           std::holds_alternative<TensorCopy>(plan_tensor_copy(plan.function, plan.facts, *other, plan.options));
  };
  const Op* loop = plan.uses.parent(op);
  return op.kind == OpKind::Load && tile.rank() == 1 && bytes_of(tile) >= 128 && plan.options.num_warps >= 8 &&
         loop != nullptr && std::ranges::any_of(loop->regions[0].ops, takes_engine);
}

/// The copy engine's way to do a pointer access, with a remark either way.
std::optional<TensorCopy> try_tensor_copy(Plan& plan, const Op& op, const ir::Type& tile) {
  if (!has_copy_engine(plan.options)) return std::nullopt;
  std::variant<TensorCopy, std::string> outcome = plan_tensor_copy(plan.function, plan.facts, op, plan.options);
  if (const auto* copy = std::get_if<TensorCopy>(&outcome); copy != nullptr && !is_meant_for_engine(plan, op)) {
    if ((bytes_of(tile) < kSmallestTensorCopy || !copy->form.swizzled) && !spares_a_barrier(plan, op, tile)) {
      outcome = "the tile is too small to gain from it";
    } else if (must_stay_in_order(plan.function, plan.uses, plan.aliasing, op)) {
      outcome = kMustStayInOrder;
    }
  }
  if (const auto* why = std::get_if<std::string>(&outcome)) {
    TILEC_ASSERT(!ir::is_view_access(op.kind));
    plan.remark(op, "tma", "ordinary accesses: " + *why);
    return std::nullopt;
  }
  plan.remark(op, "tma", "TMA");
  return std::get<TensorCopy>(std::move(outcome));
}

void add_tensor_copy(Plan& plan, const Op& op, TensorCopy tensor) {
  const auto found = std::ranges::find(plan.tensor_maps, tensor.recipe);
  const auto map = static_cast<int>(found - plan.tensor_maps.begin());
  if (found == plan.tensor_maps.end()) plan.tensor_maps.push_back(tensor.recipe);
  plan.copies.emplace(&op, AsyncCopy{tensor.form, std::move(tensor), map});
}

/// Why a load cannot be copied asynchronously, or null.
const char* obstacle_to_copying(const Plan& plan, const Op& load) {
  if (is_meant_for_engine(plan, load)) return nullptr;
  const ir::Type& tile = plan.function.type(load.result());
  if (load.attributes.is_volatile || tile.is_bool()) return "it is volatile, or of booleans";
  if (load.operands.size() > 2) return "`other` is not zero";
  const IndexBits vector = plan.access(load).vector_bits();
  const uint32_t along = analysis::axis_mask(tile.shape, plan.access(load).inner_axis());
  const bool in_order =
      vector == analysis::bits_of((along & -along) * ((1U << vector.size()) - 1)) && (mask_of(vector) & ~along) == 0;
  return tile.bytes() << vector.size() >= 4 && in_order
             ? nullptr
             : "no 4 bytes are known to be contiguous, aligned and masked as one";
}

void add_load_copy(Plan& plan, const Op& load, bool prefer_tensor) {
  const ir::Type& tile = plan.function.type(load.result());
  if (prefer_tensor || is_meant_for_engine(plan, load)) {
    if (std::optional<TensorCopy> tensor = try_tensor_copy(plan, load, tile))
      return add_tensor_copy(plan, load, std::move(*tensor));
  }
  plan.copies.emplace(&load, AsyncCopy{PanelForm::of(tile, plan.access(load).inner_axis())});
}

/// Multiply-adds leave no idle time in which to drive the engine.
bool gains_from_engine(const Plan& plan, const Op& load) {
  const auto uses_fma = [](const auto& dot) { return dot.second.unit() == DotLayout::Unit::Fma; };
  return suits_copy_engine(plan.function, plan.uses, load, plan.options) && !std::ranges::all_of(plan.dots, uses_fma);
}

/// Whether every use of `value`, through views, is as the A or B operand of a dot.
bool is_only_multiplied(const Plan& plan, Value value) {
  return std::ranges::all_of(plan.uses.of(value), [&](const analysis::Uses::Use& use) {
    if (use.op->kind == OpKind::Dot) return use.index < 2;
    return use.op->results.size() == 1 && plan.residence[use.op->result().id] == Residence::View &&
           is_only_multiplied(plan, use.op->result());
  });
}

/// Whether a dot in the load's own block takes it as it is.
bool is_plain_operand(const Plan& plan, const Op& load) {
  return std::ranges::any_of(plan.dots, [&](const auto& entry) {
    const Op& dot = *entry.first;
    return plan.uses.parent(dot) == plan.uses.parent(load) &&
           (plan.viewed(dot.operands[0]) == load.result() || plan.viewed(dot.operands[1]) == load.result());
  });
}

void plan_ring(Plan& plan, const Op& loop, int extra_slots) {
  const bool is_requested = loop.attributes.num_stages != 0;
  const int stages = is_requested ? loop.attributes.num_stages : plan.options.num_stages;
  const bool has_dot = holds(loop, OpKind::Dot);
  if (!has_dot && !is_requested) return;
  const int64_t trips = passes::constant_trip_count(plan.function, loop).value_or(stages + extra_slots);
  const auto slots = static_cast<int>(std::min<int64_t>(stages + extra_slots, trips));
  const char* loop_obstacle = slots < 1 ? "shared memory has no room for a ring" : ProducerSlice::obstacle_in(loop);
  if (stages < 2 && (is_requested || slots < 2)) loop_obstacle = "num_stages is 1";
  const bool has_wgmma = std::ranges::any_of(plan.dots, [](const auto& dot) { return dot.second.is_asynchronous(); });

  ProducerSlice slice(plan, loop);

  int slot_bytes = 0;
  int expected_bytes = 0;
  int certain_bytes = 0;
  // Last first, so that a load which gives another its addresses is already in the slice, and stays an ordinary one.
  const std::vector<Op*>& ops = loop.regions[0].ops;
  for (auto at = ops.rbegin(); at != ops.rend(); ++at) {
    const Op& load = **at;
    if ((load.kind != OpKind::Load && load.kind != OpKind::ViewLoad) || slice.needs(load)) continue;
    const ir::Type& tile = plan.function.type(load.result());
    const bool for_dot = feeds_dot(plan.uses, load.result());
    if (!tile.is_tile() || (!for_dot && !is_requested && bytes_of(tile) > kSmallestTensorCopy)) continue;
    const analysis::Uses::Use* only = plan.uses.only(load.result());
    if (only != nullptr && only->op->kind == OpKind::Yield) continue;  // It is already an iteration ahead.
    const char* obstacle = loop_obstacle != nullptr ? loop_obstacle : obstacle_to_copying(plan, load);

    if (obstacle == nullptr) obstacle = slice.add(load);
    plan.remark(load, "pipeline",
                obstacle == nullptr ? fmt::format("pipelined through {} slot{}", slots, slots == 1 ? "" : "s")
                                    : fmt::format("not pipelined: {}", obstacle));
    if (obstacle != nullptr) continue;
    add_load_copy(plan, load, gains_from_engine(plan, load));
    slot_bytes += bytes_of(tile);
    const int bytes = bytes_of(tile) * (has_wgmma && is_only_multiplied(plan, load.result()) ? slots : slots - 1);
    expected_bytes += bytes;
    if (is_plain_operand(plan, load) && tile.bits() >= 16 && plan.dots.size() == 1)
      certain_bytes += tile.bits() == 16 ? bytes : bytes_of(tile) * (slots - 1);
  }

  if (slice.is_empty()) return;
  Schedule::RingBytes& sizes = plan.schedule.ring_bytes;
  sizes.slot = std::max(sizes.slot, slot_bytes);
  sizes.largest = std::max(sizes.largest, slot_bytes * slots);
  sizes.expected = std::max(sizes.expected, expected_bytes);
  RingSchedule& ring = plan.schedule.rings.emplace(&loop, slice.finish(slots)).first->second;
  ring.is_tight = slots == 1 || (extra_slots < 0 && slots == stages + extra_slots);
  // Triton shares the stages out between a load and those that give it its addresses.
  if (std::ranges::all_of(ring.producer, [](const Op* op) { return op->is(ir::Pure); }))
    sizes.least_in_triton = std::max(sizes.least_in_triton, certain_bytes);
}

/// Whether there are dots, and all are like those of decoding: in one short kernel among many, which cannot wait for a
/// tensor map.
bool has_only_few_rows(const ir::Function& function, const ir::Block& block) {
  constexpr int kFewRows = 16;
  int most = 0;
  ir::walk(block, [&](const Op& op) {
    if (op.kind == OpKind::Dot) most = std::max(most, function.type(op.result()).shape.end()[-2]);
  });
  return most > 0 && most <= kFewRows;
}

/// Whether `op` is part of a ring's producer.
bool runs_ahead(const Plan& plan, const Op& op) {
  for (const Op* inner = &op; plan.uses.parent(*inner) != nullptr; inner = plan.uses.parent(*inner)) {
    const auto found = plan.schedule.rings.find(plan.uses.parent(*inner));
    if (found != plan.schedule.rings.end() && std::ranges::count(found->second.producer, inner) != 0) return true;
  }
  return false;
}

}  // namespace

bool suits_copy_engine(const ir::Function& function, const analysis::Uses& uses, const Op& load,
                       const Options& options) {
  constexpr int kBytesPerWarp = 4096;
  // Two warp groups gain from it sooner, since they need not meet.
  const int least_bytes = options.num_warps >= 8 ? 2 * kBytesPerWarp : kBytesPerWarp * options.num_warps;
  const auto is_large_operand = [&](const Op* op) {
    return op->kind == OpKind::Load && bytes_of(function.type(op->result())) >= least_bytes &&
           feeds_dot(uses, op->result());
  };
  // Beside a tile that the engine takes, cp.async would cost the loop a barrier.
  const Op* loop = uses.parent(load);
  const bool has_company = loop != nullptr && std::ranges::any_of(loop->regions[0].ops, is_large_operand);
  if (loop != nullptr && has_only_few_rows(function, loop->regions[0])) return false;
  return (is_large_operand(&load) || has_company) && feeds_dot(uses, load.result());
}

void plan_async_loads(Plan& plan, int extra_slots) {
  ir::walk(plan.function.body(), [&](const Op& op) {
    if (op.kind == OpKind::For && plan.options.has(Optimisation::AsyncLoads) && plan.options.has(Optimisation::Rings))
      plan_ring(plan, op, extra_slots);
  });
  const bool has_tensor_maps = !plan.tensor_maps.empty();
  ir::walk(plan.function.body(), [&](const Op& op) {
    if (plan.copy_of(op) != nullptr) return;
    if (op.kind == OpKind::ViewLoad ||
        (op.kind == OpKind::Load && is_meant_for_engine(plan, op) && !runs_ahead(plan, op)))
      return add_load_copy(plan, op, true);
    if (!plan.options.has(Optimisation::AsyncLoads)) return;
    if (op.kind != OpKind::Load || plan.dots.empty() || !is_only_multiplied(plan, op.result())) return;
    if (obstacle_to_copying(plan, op) != nullptr || runs_ahead(plan, op) ||
        plan.aliasing.synchronises_within(op, plan.function.body()))
      return;
    // A lone copy pays for fetching its map and setting up its barrier, which only a ring's first fill hides.
    add_load_copy(plan, op, has_tensor_maps && plan.uses.parent(op) == nullptr);
  });
}

void plan_async_stores(Plan& plan) {
  ir::walk(plan.function.body(), [&](const Op& op) {
    const bool is_view = op.kind == OpKind::ViewStore || op.kind == OpKind::ViewAtomic;
    if (!is_view && op.kind != OpKind::Store) return;
    const Value values = transferred_tile(op);
    if (!is_view) {
      const Layout& held = plan.layouts[values.id];
      const bool is_scattered = plan.residence[values.id] != Residence::Recomputed &&
                                held.threads != plan.access(op).coalesced(plan.thread_bits).threads;
      if (!is_scattered || plan.tensor_maps.empty() || plan.function.type(values).rank() < 2) return;
    }
    if (std::optional<TensorCopy> tensor = try_tensor_copy(plan, op, plan.function.type(values)))
      add_tensor_copy(plan, op, std::move(*tensor));
  });
}

}  // namespace tilec::gpu
