#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "gpu/plan.h"
#include "ir/view_access.h"
#include "support/bits.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

/// Below this, the copy engine's fixed cost for each tile outweighs the instructions that it saves.
constexpr int kSmallestTensorCopy = 2048;

int bytes_of(const ir::Type& type) { return static_cast<int>(type.size()) * type.bytes(); }

template <class Test>
bool contains(const Op& op, const Test& test) {
  bool found = test(op);
  for (const ir::Block& region : op.regions) ir::walk(region, [&](const Op& inner) { found = found || test(inner); });
  return found;
}

bool is_dot(const Op& op) { return op.kind == OpKind::Dot; }

/// The copy engine's way to do a pointer access, with a remark either way.
std::optional<TensorCopy> try_tensor_copy(Plan& plan, const Op& op, const ir::Type& tile) {
  if (!has_copy_engine(plan.options)) return std::nullopt;
  std::variant<TensorCopy, std::string> outcome = plan_tensor_copy(plan.function, plan.facts, op);
  if (const auto* copy = std::get_if<TensorCopy>(&outcome); copy != nullptr && !ir::is_view_access(op.kind)) {
    if (bytes_of(tile) < kSmallestTensorCopy || !copy->form.swizzled) {
      outcome = "the tile is too small to gain from it";
    } else if (plan.aliasing.is_ordered_within(op, plan.function.body())) {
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
  if (load.kind == OpKind::ViewLoad) return nullptr;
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
  if (prefer_tensor || load.kind == OpKind::ViewLoad) {
    if (std::optional<TensorCopy> tensor = try_tensor_copy(plan, load, tile))
      return add_tensor_copy(plan, load, std::move(*tensor));
  }
  plan.copies.emplace(&load, AsyncCopy{PanelForm::of(tile, plan.access(load).inner_axis())});
}

/// The part of a loop's body that some loads depend on.
class ProducerSlice {
 public:
  ProducerSlice(const Plan& plan, const Op& loop) : plan_(&plan), loop_(&loop) {}

  /// Adds what `load` needs, and says why that cannot run ahead, or null.
  const char* add(const Op& load) {
    ir::Values pending = load.operands;
    while (!pending.empty()) {
      const Value value = pending.back();
      pending.pop_back();
      if (plan_->uses.parent(value) != loop_ || !seen_.insert(value.id).second) continue;
      const Op* op = plan_->function.definition(value);
      if (op == nullptr) {
        for (const Value source : analysis::sources_of(plan_->function, plan_->uses, value)) pending.push_back(source);
        continue;
      }
      ops_.insert(op);
      const bool pinned = contains(*op, [&](const Op& inner) {
        pending.insert(pending.end(), inner.operands.begin(), inner.operands.end());
        if (is_dot(inner) || inner.kind == OpKind::ViewLoad) return true;
        if (inner.kind == OpKind::Load)
          return inner.attributes.is_volatile || plan_->aliasing.is_ordered_within(inner, loop_->regions[0]);
        return inner.regions.empty() && ir::effects_of(inner) != 0 && !is_guard(inner);
      });
      if (pinned) return "its address depends on a dot or on an effect in the loop";
    }
    return nullptr;
  }

  bool has(const Op* op) const { return ops_.contains(op); }
  bool has(Value value) const { return seen_.contains(value.id); }
  static bool is_guard(const Op& op) { return op.kind == OpKind::Assert && op.attributes.text.empty(); }

 private:
  const Plan* plan_;
  const Op* loop_;
  std::unordered_set<const Op*> ops_;
  std::unordered_set<uint32_t> seen_;
};

const char* obstacle_to_running_ahead(const Op& loop, int stages) {
  if (stages < 2) return "num_stages is 1";
  const auto may_stop = [](const Op& op) {
    return op.kind == OpKind::Exit || (op.kind == OpKind::Assert && !ProducerSlice::is_guard(op));
  };
  if (contains(loop, may_stop)) return "the loop may end the program";
  const auto multiplies_in_loop = [&](const Op& op) {
    return &op != &loop && (op.kind == OpKind::For || op.kind == OpKind::While) && contains(op, is_dot);
  };
  return contains(loop, multiplies_in_loop) ? "an inner loop has a dot" : nullptr;
}

void plan_pipeline(Plan& plan, const Op& loop, int extra_slots) {
  const ir::Block& body = loop.regions[0];
  const int stages = loop.attributes.num_stages != 0 ? loop.attributes.num_stages : plan.options.num_stages;
  const bool has_dot = contains(loop, is_dot);
  if (!has_dot && loop.attributes.num_stages == 0) return;
  const char* loop_obstacle = obstacle_to_running_ahead(loop, stages);
  Pipeline pipeline{std::max(stages + extra_slots, 2)};
  ProducerSlice slice(plan, loop);
  int slot_bytes = 0;
  // Last first, so that a load which gives another its addresses is already in the slice, and stays an ordinary one.
  for (auto at = body.ops.rbegin(); at != body.ops.rend(); ++at) {
    const Op& load = **at;
    if ((load.kind != OpKind::Load && load.kind != OpKind::ViewLoad) || slice.has(&load)) continue;
    const ir::Type& tile = plan.function.type(load.result());
    const bool for_dot = feeds_dot(plan.uses, load.result());
    if (!tile.is_tile() ||
        (!for_dot && has_dot && bytes_of(tile) > kSmallestTensorCopy && loop.attributes.num_stages == 0))
      continue;
    ProducerSlice grown = slice;
    const char* obstacle = loop_obstacle != nullptr ? loop_obstacle : obstacle_to_copying(plan, load);
    if (obstacle == nullptr && plan.aliasing.is_ordered_within(load, body)) obstacle = kMustStayInOrder;
    if (obstacle == nullptr) obstacle = grown.add(load);
    const auto in_grown = [&](const Op* other) { return grown.has(other); };
    if (obstacle == nullptr && (grown.has(&load) || std::ranges::any_of(pipeline.loads, in_grown)))
      obstacle = "its address depends on a load of the iteration before";
    if (obstacle == nullptr && stages + extra_slots < 2) obstacle = "shared memory has no room for a ring";
    plan.remark(load, "pipeline",
                obstacle == nullptr ? fmt::format("pipelined through {} slots", pipeline.slots)
                                    : fmt::format("not pipelined: {}", obstacle));
    if (obstacle != nullptr) continue;
    slice = std::move(grown);
    pipeline.loads.insert(pipeline.loads.begin(), &load);
    add_load_copy(plan, load, for_dot);
    slot_bytes += bytes_of(tile);
  }
  if (pipeline.loads.empty()) return;
  std::ranges::copy_if(body.ops, std::back_inserter(pipeline.producer), [&](const Op* op) { return slice.has(op); });
  for (size_t i = 0; i < loop.results.size(); ++i) {
    if (slice.has(body.arguments[i + 1])) pipeline.producer_state.push_back(i);
  }
  plan.slot_bytes = std::max(plan.slot_bytes, slot_bytes);
  plan.ring_bytes = std::max(plan.ring_bytes, slot_bytes * pipeline.slots);
  plan.pipelines.emplace(&loop, std::move(pipeline));
}

/// Whether every use of `value`, through views, is as the A or B operand of a dot.
bool is_only_multiplied(const Plan& plan, Value value) {
  return std::ranges::all_of(plan.uses.of(value), [&](const analysis::Uses::Use& use) {
    if (use.op->kind == OpKind::Dot) return use.index < 2;
    return use.op->results.size() == 1 && plan.residence[use.op->result().id] == Residence::View &&
           is_only_multiplied(plan, use.op->result());
  });
}

bool is_in_producer(const Plan& plan, const Op& op) {
  for (const Op* inner = &op; plan.uses.parent(*inner) != nullptr; inner = plan.uses.parent(*inner)) {
    const auto found = plan.pipelines.find(plan.uses.parent(*inner));
    if (found != plan.pipelines.end() && std::ranges::count(found->second.producer, inner) != 0) return true;
  }
  return false;
}

}  // namespace

void plan_async_loads(Plan& plan, int extra_slots) {
  ir::walk(plan.function.body(), [&](const Op& op) {
    if (op.kind == OpKind::For) plan_pipeline(plan, op, extra_slots);
  });
  const bool has_tensor_maps = !plan.tensor_maps.empty();
  ir::walk(plan.function.body(), [&](const Op& op) {
    if (plan.copy_of(op) != nullptr) return;
    if (op.kind == OpKind::ViewLoad) add_load_copy(plan, op, true);
    if (op.kind != OpKind::Load || plan.dots.empty() || !is_only_multiplied(plan, op.result())) return;
    if (obstacle_to_copying(plan, op) != nullptr || is_in_producer(plan, op) ||
        plan.aliasing.is_ordered_within(op, plan.function.body()))
      return;
    // A lone copy pays for fetching its map and setting up its barrier, which only a ring's first fill hides.
    add_load_copy(plan, op, has_tensor_maps && plan.uses.parent(op) == nullptr);
  });
}

void plan_async_stores(Plan& plan) {
  ir::walk(plan.function.body(), [&](const Op& op) {
    const bool is_view = op.kind == OpKind::ViewStore || op.kind == OpKind::ViewAtomic;
    if (!is_view && op.kind != OpKind::Store) return;
    const Value values = is_view ? op.operands.back() : op.operands[1];
    if (!is_view) {
      const bool converts = plan.residence[values.id] != Residence::Recomputed &&
                            plan.layouts[values.id].threads != plan.access_layouts.at(&op).threads;
      if (!converts || plan.tensor_maps.empty()) return;
    }
    if (std::optional<TensorCopy> tensor = try_tensor_copy(plan, op, plan.function.type(values)))
      add_tensor_copy(plan, op, std::move(*tensor));
  });
}

}  // namespace tilec::gpu
