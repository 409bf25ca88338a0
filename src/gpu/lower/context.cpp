#include "gpu/lower/context.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "analysis/divergence.h"
#include "analysis/revisits.h"
#include "gpu/lower/ops.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::Value;

/// The register layout through which a tile goes from one shared layout to another, with vectors on both sides.
Layout transfer_layout(const SharedLayout& from, const SharedLayout& to, int thread_bits) {
  const auto bit_count = static_cast<int>(to.offsets.images.size());
  IndexBits order;
  for (int bytes = to.element_bytes; bytes < 16; bytes *= 2) {
    for (const uint32_t bit : {from.bit_at(bytes), to.bit_at(bytes)}) {
      if ((bit & ~mask_of(order)) != 0 && std::ssize(order) + thread_bits < bit_count) order.push_back(bit);
    }
  }
  const auto vector_bits = static_cast<int>(order.size());
  for (const uint32_t bit : analysis::bits_of(((1U << bit_count) - 1) & ~mask_of(order))) order.push_back(bit);
  const auto cost = [&] {
    const Layout layout = Layout::blocked(order, vector_bits, thread_bits);
    return plan_shared_access(layout, from, false).cost + plan_shared_access(layout, to, false).cost;
  };
  // Give each lane bit in turn the index bit that leaves the fewest bank conflicts.
  int best = cost();
  for (int lane = vector_bits; lane < std::min(vector_bits + kLaneBits, bit_count); ++lane) {
    for (int other = lane + 1; other < bit_count; ++other) {
      std::swap(order[lane], order[other]);
      const int swapped = cost();
      if (swapped >= best) std::swap(order[lane], order[other]);
      best = std::min(best, swapped);
    }
  }
  return Layout::blocked(order, vector_bits, thread_bits);
}

template <class Visit>
void for_each_value(const ir::Block& block, const Visit& visit) {
  std::ranges::for_each(block.arguments, visit);
  for (const Op* op : block.ops) std::ranges::for_each(op->results, visit);
}

}  // namespace

Tile Tile::arranged(const Layout& other, uint32_t fixed) const {
  LinearMap numbers = other.registers;
  for (uint32_t& bit : numbers.images) bit = layout.register_of(bit);
  const int first = layout.register_of(fixed);
  Tile result{other, Operands(other.register_count()), bits};
  for (size_t i = 0; i < result.registers.size(); ++i) result.registers[i] = registers[first ^ numbers(i)];
  return result;
}

Context::Context(Plan& decisions, const thread::Warps& warps)
    : plan(decisions),
      function(decisions.function),
      schedule(decisions.schedule),
      target(decisions.options.target),
      may_fuse(decisions.options.fuse_multiply_add),
      bindings_(function.value_count()) {
  b.program().warps = warps;
  ir::walk(function.body(), [&](const Op& op) {
    has_shared_arrays_ |= op.kind == ir::OpKind::SharedArray;
    has_own_scalars |= op.attributes.is_volatile || op.kind == ir::OpKind::InlineAsm;
  });
  if (!function.is_thread_level()) racy_controls = analysis::find_racy_controls(function, plan.uses, plan.aliasing);
}

Context::Binding& Context::rebind(Value value, std::function<void()> await) {
  if (await) unawaited_.push_back(value);
  return bindings_[value.id] = {.scope = b.scope(), .await = std::move(await)};
}

void Context::define(Value value, Tile tile, std::function<void()> await) {
  rebind(value, std::move(await)).tiles.push_back({std::move(tile), b.scope()});
}

void Context::define(Value value, SharedTile tile, std::function<void()> await) {
  rebind(value, std::move(await)).shared = std::move(tile);
}

void Context::await(Binding& binding) {
  if (binding.await) b.in_scope(binding.scope, std::exchange(binding.await, {}));
}

void Context::await_copies(analysis::Aliasing::Roots roots) {
  std::erase_if(unawaited_, [&](Value value) { return !bindings_[value.id].await; });
  for (const Value value : unawaited_) {
    Binding& binding = bindings_[value.id];
    if (binding.shared && b.is_open(binding.scope) && (plan.aliasing.roots(*function.definition(value)) & roots) != 0)
      await(binding);
  }
}

void Context::await_all() {
  for (const Value value : std::exchange(unawaited_, {})) {
    if (b.is_open(bindings_[value.id].scope)) await(bindings_[value.id]);
  }
  if (!running_dots.empty()) await_dot(*this, running_dots.back().dot);
}

Layout Context::held_layout(Value value) const {
  const Binding& binding = bindings_[value.id];
  if (plan.residence[value.id] == Residence::Stored)
    return binding.shared ? layout_of(value) : binding.tiles[0].tile.layout;
  if (plan.residence[value.id] == Residence::View) {
    const Op& view = *function.definition(value);
    return held_layout(view.operands[0]).mapped(analysis::source_index_map(function, view).inverse_permutation());
  }
  const int bit_count = analysis::index_bit_count(type(value).shape);
  return Layout::blocked(analysis::bits_of((1U << bit_count) - 1), std::clamp(bit_count - plan.thread_bits, 0, 2),
                         plan.thread_bits);
}

Tile Context::get(Value value, const Layout& layout) {
  Binding& binding = bindings_[value.id];
  await(binding);
  for (const auto& [tile, scope] : binding.tiles) {
    if (b.is_open(scope) && tile.layout.threads == layout.threads &&
        (layout.register_mask() & ~tile.layout.register_mask()) == 0) {
      return tile.arranged(layout);
    }
  }
  const Layout compact = layout.compact();
  Tile tile;
  if (plan.residence[value.id] != Residence::Stored) {
    const ir::LocationId location = b.location();
    b.set_location(function.definition(value)->location);
    tile = evaluate(*function.definition(value), compact);
    b.set_location(location);
    binding.tiles.push_back({tile, b.scope()});
    return tile.arranged(layout);
  }
  b.in_scope(binding.scope, [&] {
    tile = binding.shared ? read_shared(*this, *binding.shared, compact, type(value).bits())
                          : convert(*this, {binding.tiles[0].tile}, compact)[0];
  });
  binding.tiles.push_back({tile, binding.scope});
  return tile.arranged(layout);
}

Tile Context::evaluate(const Op& op, const Layout& layout) {
  // Elements that are proven equal share a register.
  if (const uint32_t equal = plan.facts[op.result()].constant_bits() & layout.register_mask(); equal != 0)
    return evaluate(op, layout.without_registers(equal)).arranged(layout);
  Tile tile{layout, {}, type(op.result()).bits()};
  if (op.kind == ir::OpKind::Constant) {
    tile.registers.assign(layout.register_count(),
                          constant(thread::width_for(tile.bits), static_cast<int64_t>(op.attributes.bits)));
  } else if (op.kind == ir::OpKind::Arange) {
    const Operand first = thread_offset(layout.threads);
    for (int i = 0; i < layout.register_count(); ++i) tile.registers.push_back(first.plus(layout.registers(i)));
  } else if (op.kind == ir::OpKind::Hint) {
    tile.registers = get(op.operands[0], layout).registers;
  } else if (op.kind == ir::OpKind::AddPtr) {
    tile.registers = lower_add_pointer(*this, op, layout);
  } else if (analysis::only_moves_elements(op.kind)) {
    tile.registers = get(op.operands[0], layout.mapped(analysis::source_index_map(function, op))).registers;
  } else {
    Arguments arguments;
    for (const Value operand : op.operands) arguments.push_back(get(operand, layout).registers);
    tile.registers = lower_elementwise(*this, op, arguments);
  }
  return tile;
}

std::optional<SharedTile> Context::in_shared(Value value) {
  if (plan.residence[value.id] != Residence::View) {
    if (bindings_[value.id].shared) await(bindings_[value.id]);
    return bindings_[value.id].shared;
  }
  const Op& view = *function.definition(value);
  std::optional<SharedTile> tile = in_shared(view.operands[0]);
  if (tile) tile->layout = tile->layout.through(analysis::source_index_map(function, view));
  return tile;
}

SharedTile Context::staged(Value value, const PanelForm& form,
                           const std::function<void(thread::BufferId)>& before_write) {
  const SharedLayout layout = form.layout(type(value));
  Binding& binding = bindings_[value.id];
  for (const auto& [tile, scope] : binding.staged) {
    if (b.is_open(scope) && tile.layout == layout) return tile;
  }
  SharedTile tile =
      allocate_shared(*this, layout, static_cast<int>(type(value).size()) * type(value).bytes(), form.alignment());
  b.in_scope(plan.options.is_thrifty ? b.scope() : binding.scope, [&] {
    const std::optional<SharedTile> source = in_shared(value);
    const Tile held = source ? read_shared(*this, *source, transfer_layout(source->layout, layout, plan.thread_bits),
                                           type(value).bits())
                             : get(value, held_layout(value));
    if (before_write) before_write(*tile.buffer);
    mark_shared(*this, tile, true);
    write_shared(*this, held, tile);
  });
  if (!plan.options.is_thrifty) binding.staged.push_back({tile, binding.scope});
  return tile;
}

void Context::in_other_iteration(const Op& loop, const std::function<void()>& body) {
  std::vector<std::pair<Value, Binding>> saved;
  for_each_value(loop.regions[0],
                 [&](Value value) { saved.emplace_back(value, std::exchange(bindings_[value.id], {})); });
  const bool looked_ahead = std::exchange(looks_ahead, true);
  body();
  looks_ahead = looked_ahead;
  for (auto& [value, binding] : saved) bindings_[value.id] = std::move(binding);
}

void Context::declare(Value value) { rebind(value, {}); }

Operand Context::thread_id() {
  const Operand in_block = b.pure("mov.u32 $0, %tid.x", Width::B32, {});
  return b.with_possible_bits(b.in_register(in_block.plus(-32 * b.program().warps.first)), low_bits(plan.thread_bits));
}

Operand Context::warp_id() {
  if (thread_count() == 32) return i32(0);
  if (warp_id_.is_constant()) {
    b.in_scope(0, [&] { warp_id_ = shuffle(*this, b.shift_right(thread_id(), kLaneBits), 32, "idx", i32(0)); });
    b.with_possible_bits(warp_id_, thread_count() / 32 - 1);
  }
  return warp_id_;
}

Operand Context::apply(const LinearMap& map, Operand number) {
  if (number.is_constant()) return i32(map(number.offset));
  // Input bits that move by the same distance share one mask and shift.
  std::map<int, uint32_t> masks;
  for (size_t bit = 0; bit < map.images.size(); ++bit) {
    for (const uint32_t image : analysis::bits_of(map.images[bit]))
      masks[std::countr_zero(image) - static_cast<int>(bit)] |= 1U << bit;
  }
  Operand result = i32(0);
  for (const auto& [distance, mask] : masks) {
    const Operand field = b.bit_and(number, mask);
    result = b.bit_xor(result, distance >= 0 ? b.mul(field, int64_t{1} << distance) : b.shift_right(field, -distance));
  }
  return result;
}

Operand Context::thread_bit(int bit) { return is_first_of(1U << bit).negated(); }

Operand Context::is_first_of(uint32_t replica_bits) {
  return b.compare(ir::Predicate::Eq, b.bit_and(thread_id(), replica_bits), i32(0));
}

std::string_view Context::space_of(const Op& access) const {
  const analysis::Aliasing::Roots roots = plan.aliasing.roots(access);
  if (!has_shared_arrays_ || (roots & analysis::Aliasing::kShared) == 0) return ".global";
  return roots == analysis::Aliasing::kShared ? ".shared" : "";
}

uint32_t Context::owner_id(Value pointers, const Layout& layout) {
  // The first thread makes every write of a single element, wherever it goes.
  const std::pair key(layout.threads == uniform().threads ? Value{} : pointers, Layout{{}, layout.threads});
  // Only recent accesses are worth matching; a fresh id is always safe.
  const auto recent = owners_.end() - std::min<ptrdiff_t>(std::ssize(owners_), 16);
  const auto found = std::find(recent, owners_.end(), key);
  const auto id = static_cast<uint32_t>(found - owners_.begin()) + 1;
  if (found == owners_.end()) owners_.push_back(key);
  return id;
}

void Context::disown_moving_pointers(const Op& loop) {
  for (size_t i = 0; i < owners_.size(); ++i) {
    const Value pointers = owners_[i].first;
    if (pointers && !analysis::keeps_places(function, plan.uses, plan.facts, pointers, loop))
      b.mark({.space = Access::Space::Global, .order = Access::Order::Disown, .owner = static_cast<uint32_t>(i) + 1});
  }
}

}  // namespace tilec::gpu
