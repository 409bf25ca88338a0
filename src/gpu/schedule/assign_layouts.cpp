#include <algorithm>
#include <deque>
#include <numeric>
#include <tuple>
#include <utility>

#include "analysis/assembly.h"
#include "analysis/dealing.h"
#include "gpu/schedule/plan.h"
#include "ir/view_access.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

class LayoutAssigner {
 public:
  explicit LayoutAssigner(Plan& plan)
      : plan_(plan),
        function_(plan.function),
        leaders_(function_.value_count()),
        members_(function_.value_count()),
        claims_(function_.value_count()),
        visited_(function_.value_count()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  void run() {
    std::vector<const Op*> dots;
    std::vector<const Op*> snippets;
    std::vector<const Op*> scans;
    std::vector<const Op*> accesses;
    ir::Values tiles;
    ir::walk(function_.body(), [&](const Op& op) {
      form_groups(op);
      if (op.kind == OpKind::Dot) dots.push_back(&op);
      if (analysis::sees_layout(op) && has_layout(op.results[0])) snippets.push_back(&op);
      if (op.kind == OpKind::Scan) scans.push_back(&op);
      if (op.is(ir::ReadsGlobal | ir::WritesGlobal) && !ir::is_view_access(op.kind)) accesses.push_back(&op);
      std::ranges::copy_if(op.results, std::back_inserter(tiles), [&](Value value) { return has_layout(value); });
    });
    for (uint32_t id = 0; id < function_.value_count(); ++id) members_[leader({id})].push_back({id});
    const auto size = [&](Value value) { return function_.type(value).size(); };

    // Where dots that differ share a sum, the one that runs most often should not convert it.
    std::ranges::stable_sort(dots, std::greater(),
                             [&](const Op* dot) { return std::pair(size(dot->result()), loop_depth(*dot)); });
    // Every accumulator is claimed before any layout spreads, or one dot could take another's.
    for (const Op* dot : dots) claim(dot->result(), plan_.dots.at(dot).accumulator());
    for (const Op* snippet : snippets) {
      const auto [order, within_thread] = analysis::dealing_of(function_, plan_.facts, *snippet);
      claim(snippet->results[0], Layout::blocked(order, within_thread, plan_.thread_bits));
    }
    spread();
    for (const Op* dot : dots) claim_computed_operands(*dot);
    for (const Op* scan : scans) claim_columns(*scan);
    sort_by_priority(accesses);
    for (const Op* access : accesses) {
      if (const Op* wider = wider_objector(*access, accesses)) place_access(*wider);
      if (!plan_.access_layouts.contains(access)) place_access(*access);
    }
    std::ranges::stable_sort(tiles, std::greater(), size);
    for (const Value tile : tiles) {
      claim(tile, default_layout(tile));
      spread();
    }

    plan_.layouts.assign(function_.value_count(), Layout::uniform(plan_.thread_bits));
    for (uint32_t id = 0; id < function_.value_count(); ++id) {
      if (const Layout* layout = claimed({id})) plan_.layouts[id] = *layout;
    }
  }

 private:
  bool has_layout(Value value) const {
    return function_.type(value).is_tile() && plan_.residence[value.id] != Residence::Recomputed;
  }
  int bit_count(Value value) const { return analysis::index_bit_count(function_.type(value).shape); }
  uint32_t all_bits(Value value) const { return (1U << bit_count(value)) - 1; }

  int loop_depth(const Op& op) const {
    int depth = 0;
    for (const Op* outer = plan_.uses.parent(op); outer != nullptr; outer = plan_.uses.parent(*outer))
      depth += outer->kind != OpKind::If ? 1 : 0;
    return depth;
  }

  uint32_t leader(Value value) {
    uint32_t id = value.id;
    while (leaders_[id] != id) id = leaders_[id] = leaders_[leaders_[id]];
    return id;
  }
  const Layout* claimed(Value value) { return claims_[leader(value)] ? &*claims_[leader(value)] : nullptr; }

  void unite(std::initializer_list<ir::Values> lists) {
    Value first;
    for (const ir::Values& values : lists) {
      for (const Value value : values) {
        if (!has_layout(value)) continue;
        if (!first) first = value;
        leaders_[leader(value)] = leader(first);
      }
    }
  }

  void form_groups(const Op& op) {
    if (op.is(ir::Elementwise) || op.kind == OpKind::Scan) unite({op.operands, op.results});
    if (op.kind == OpKind::Reduce || op.kind == OpKind::Join || op.kind == OpKind::Split) {
      unite({op.operands});
      unite({op.results});
    }
    if (op.kind == OpKind::Dot) unite({{op.operands[2]}, op.results});
    if (op.kind == OpKind::Gather) unite({{op.operands[1]}, op.results});
    for (size_t i = 0; op.is(ir::Structured) && i < op.results.size(); ++i) {
      const analysis::Carried values = analysis::carried(op, i);
      unite({{values.result}, values.arguments, values.sources});
    }
  }

  /// Asks for `value` in `layout`. The first to ask wins.
  void claim(Value value, Layout layout) {
    if (!function_.type(value).is_tile() || visited_[leader(value)]) return;
    visited_[leader(value)] = true;
    layout = layout.compact().covering(all_bits(value));
    if (has_layout(value)) claims_[leader(value)] = layout;
    pending_.emplace_back(leader(value), std::move(layout));
  }

  void spread() {
    for (; !pending_.empty(); pending_.pop_front()) {
      const auto [group, layout] = pending_.front();
      for (const Value member : members_[group]) {
        if (const Op* definition = function_.definition(member)) spread_to_operands(*definition, layout);
        if (!has_layout(member)) continue;
        for (const auto [user, index] : plan_.uses.of(member)) spread_to_results(*user, layout);
      }
    }
  }

  void spread_to_operands(const Op& op, const Layout& layout) {
    if (analysis::only_moves_elements(op.kind))
      claim(op.operands[0], layout.mapped(analysis::source_index_map(function_, op)));
    if (op.kind == OpKind::Split) claim_pair(op.operands[0], layout);
    if (!op.is(ir::Elementwise) && op.kind != OpKind::Join) return;
    const Layout wanted =
        op.kind == OpKind::Join ? layout.mapped(LinearMap::without(1, bit_count(op.result()))) : layout;
    for (const Value operand : op.operands) claim(operand, wanted);
  }

  void spread_to_results(const Op& op, const Layout& layout) {
    const auto without = [&](uint32_t mask, const Layout& from) {
      return from.mapped(LinearMap::without(mask, bit_count(op.operands[0])));
    };
    if (op.kind == OpKind::Reshape || op.kind == OpKind::Trans) {
      claim(op.result(), layout.mapped(analysis::source_index_map(function_, op).inverse_permutation()));
    }
    if (op.kind == OpKind::Reduce && !visited_[leader(op.result())]) {
      const uint32_t mask = analysis::axis_mask(function_.type(op.operands[0]).shape, op.attributes.axis);
      claim(op.result(), without(mask, keeps_its_shape(op.result()) ? layout.scattered(mask) : layout));
    }
    if (op.kind == OpKind::Split) {
      const uint32_t wanted = layout.thread_bit_of(1) < 0 ? 1 : coming_splits(op, layout.registers.images.size());
      claim(op.result(), without(1, layout.with_registers(wanted)));
    }
    if (op.kind == OpKind::Join) claim_pair(op.result(), layout);
  }

  /// The index bits of this split's operand that it and the splits after it take apart, up to `most` of them. In a
  /// butterfly network, one exchange then serves several stages.
  uint32_t coming_splits(const Op& split, size_t most) {
    constexpr int kFarthest = 64;
    IndexBits origins = analysis::bits_of(all_bits(split.operands[0]));
    uint32_t found = 0;
    const Op* op = &split;
    for (int step = 0; op != nullptr && step < kFarthest && std::cmp_less(std::popcount(found), most); ++step) {
      if (op->kind == OpKind::Split) {
        found |= origins.front();
        origins.erase(origins.begin());
      } else if (op->kind == OpKind::Join) {
        origins.insert(origins.begin(), 0);
      } else {
        IndexBits moved = analysis::source_index_map(function_, *op).images;
        std::ranges::transform(moved, moved.begin(), LinearMap{origins});
        origins = std::move(moved);
      }
      op = next_rearrangement(op->result());
    }
    return found;
  }

  const Op* next_rearrangement(Value value) {
    if (!has_layout(value)) return nullptr;
    for (const Value member : members_[leader(value)]) {
      for (const auto [user, index] : plan_.uses.of(member)) {
        const OpKind kind = user->kind;
        if (kind == OpKind::Split || kind == OpKind::Join || kind == OpKind::Reshape || kind == OpKind::Trans)
          return user;
      }
    }
    return nullptr;
  }

  /// Whether nothing in `value`'s group is spread over a larger tile, for which each thread would need its own copy.
  bool keeps_its_shape(Value value) {
    for (const Value member : members_[leader(value)]) {
      for (const auto [user, index] : plan_.uses.of(member)) {
        if (user->is(ir::Pure) && !user->is(ir::Elementwise) && user->kind != OpKind::Reduce) return false;
      }
    }
    return true;
  }

  /// Gives `pair` the layout of each half, with the new lowest index bit in registers. A chain of splits would then put
  /// a whole tile in every thread, so that stops where threads hold copies of many elements.
  void claim_pair(Value pair, const Layout& half) {
    constexpr int kManyElements = 4;
    if (half.replica_bits() != 0 && half.register_count() >= kManyElements) return;
    claim(pair, half.mapped({analysis::bits_of(all_bits(pair) & ~1U)}).with_leading_registers({1}));
  }

  /// An A operand that is computed from tiles in shared memory is best computed as the fragment that the dot takes.
  void claim_computed_operands(const Op& dot) {
    const DotLayout& layout = plan_.dots.at(&dot);
    for (const DotLayout::Side side : {DotLayout::A, DotLayout::B}) {
      const bool from_registers =
          layout.unit() == DotLayout::Unit::Mma || (layout.unit() == DotLayout::Unit::Wgmma && side == DotLayout::A);
      const Value operand = dot.operands[side];
      if (!from_registers || !has_layout(operand)) continue;
      // Warps that share a fragment would each do all the unpacking.
      if (!comes_from_copies(plan_.viewed(operand), layout.operand(side).replica_bits() == 0)) continue;
      claim(operand, layout.operand(side));
      spread();
    }
  }

  /// Whether a tile's group has loads, or with `looks_further` those that it is rearranged from, and all of them land
  /// in shared memory.
  bool comes_from_copies(Value tile, bool looks_further) {
    bool has_copy = false;
    std::vector<uint32_t> groups = {leader(tile)};
    for (size_t i = 0; i < groups.size(); ++i) {
      for (const Value member : members_[groups[i]]) {
        const Op* op = function_.definition(member);
        if (op == nullptr) continue;
        if (op->is(ir::ReadsGlobal) && plan_.copy_of(*op) == nullptr) return false;
        has_copy |= op->is(ir::ReadsGlobal);
        const bool rearranges = op->kind == OpKind::Reshape || op->kind == OpKind::Trans || op->kind == OpKind::Join;
        if (!rearranges || !looks_further) continue;
        for (const Value source : op->operands) {
          if (has_layout(source) && std::ranges::count(groups, leader(source)) == 0) groups.push_back(leader(source));
        }
      }
    }
    return has_copy;
  }

  /// A scan down the columns of a tile that is at least a warp wide needs no shuffles if lanes only run along rows.
  void claim_columns(const Op& scan) {
    const uint32_t along = analysis::axis_mask(function_.type(scan.result()).shape, scan.attributes.axis);
    const int inner_bits = std::countr_zero(along);
    if (along == 0 || inner_bits < kLaneBits) return;
    IndexBits order = analysis::bits_of(all_bits(scan.result()) & ~along);
    const IndexBits steps = analysis::bits_of(along);
    order.insert(order.end(), steps.rbegin(), steps.rend());
    claim(scan.result(),
          Layout::blocked(
              order, std::clamp(std::min(inner_bits - kLaneBits, bit_count(scan.result()) - plan_.thread_bits), 0, 2),
              plan_.thread_bits));
    spread();
  }

  /// Asynchronous loads come last, since shared memory can be read in any layout. Of accesses that are otherwise
  /// alike, one that repeats its addresses follows the others.
  void sort_by_priority(std::vector<const Op*>& accesses) const {
    std::vector<std::tuple<bool, bool, int64_t, size_t, int, int>> priorities(function_.op_count());
    for (const Op* op : accesses) {
      const ir::Type& type = function_.type(op->operands[0]);
      const GlobalAccess access = plan_.access(*op);
      priorities[op->id] = {plan_.copy_of(*op) == nullptr,
                            access.is_contiguous(),
                            type.size(),
                            access.vector_bits().size(),
                            ir::byte_width(type.scalar),
                            -std::popcount(plan_.facts[op->operands[0]].constant_bits())};
    }
    std::ranges::stable_sort(accesses, std::greater(), [&](const Op* op) { return priorities[op->id]; });
  }

  static Value data_of(const Op& access) { return access.kind == OpKind::Load ? access.result() : access.operands[1]; }

  /// Whether `value`'s group meets nothing but elementwise operations and stores, so that no other layout hangs on its.
  bool is_only_streamed(Value value) {
    const auto streams = [](const auto& use) { return use.op->is(ir::Elementwise) || use.op->kind == OpKind::Store; };
    return std::ranges::all_of(members_[leader(value)],
                               [&](Value member) { return std::ranges::all_of(plan_.uses.of(member), streams); });
  }

  /// Another access of `op`'s group, of wider elements, that would not take its layout. It should choose first, so that
  /// the narrow side is the one to adapt, or to pass through shared memory.
  const Op* wider_objector(const Op& op, const std::vector<const Op*>& accesses) {
    const Value data = data_of(op);
    if (plan_.copy_of(op) != nullptr || !has_layout(data) || claimed(data) != nullptr || !is_only_streamed(data))
      return nullptr;
    const Layout layout = plan_.access(op).coalesced(plan_.thread_bits);
    const auto found = std::ranges::find_if(accesses, [&](const Op* other) {
      return plan_.copy_of(*other) == nullptr && leader(data_of(*other)) == leader(data) &&
             function_.type(data_of(*other)).bits() > function_.type(data).bits() &&
             plan_.access(*other).choose(layout) != layout;
    });
    return found != accesses.end() ? *found : nullptr;
  }

  void place_access(const Op& op) {
    const GlobalAccess access = plan_.access(op);
    const Value pointers = op.operands[0];
    const Value data = data_of(op);
    // cp.async moves no fewer than 4 bytes.
    Layout layout = access.coalesced(plan_.thread_bits, plan_.copy_of(op) != nullptr ? 4 : 1);
    if (plan_.copy_of(op) == nullptr) {
      // Pointers are the widest thing to convert.
      const Layout* held = claimed(pointers) != nullptr ? claimed(pointers) : claimed(data);
      if (held != nullptr) layout = access.choose(*held);
    }
    for (const Value value : op.results) claim(value, layout);
    for (const Value value : op.operands) claim(value, layout);
    spread();
    plan_.access_layouts.emplace(&op, std::move(layout));
  }

  Layout default_layout(Value tile) const {
    const int vector_bits = std::clamp(bit_count(tile) - plan_.thread_bits, 0, 2);
    return Layout::blocked(analysis::bits_of(all_bits(tile)), vector_bits, plan_.thread_bits);
  }

  Plan& plan_;
  const ir::Function& function_;
  std::vector<uint32_t> leaders_;  ///< A union-find forest over values.
  std::vector<ir::Values> members_;
  std::vector<std::optional<Layout>> claims_;
  std::vector<bool> visited_;
  std::deque<std::pair<uint32_t, Layout>> pending_;
};

}  // namespace

void assign_layouts(Plan& plan) { LayoutAssigner(plan).run(); }

}  // namespace tilec::gpu
