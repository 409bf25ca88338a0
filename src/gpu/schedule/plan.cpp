#include "gpu/schedule/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "gpu/schedule/programs.h"
#include "support/bits.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

/// Recomputing recurses, and a long chain is no longer cheap.
constexpr int kLongestRecomputedChain = 48;

/// The elementwise tiles on the way from one reduction to another, as in a sorting network. Were they recomputed,
/// nothing would give both reductions the same layout.
std::vector<bool> between_reductions(const ir::Function& function) {
  std::vector<const Op*> ops;
  std::vector<bool> after(function.value_count());
  ir::walk(function.body(), [&](const Op& op) {
    ops.push_back(&op);
    const bool passes_on = (op.is(ir::Elementwise) || analysis::only_moves_elements(op.kind)) &&
                           std::ranges::any_of(op.operands, [&](Value operand) { return after[operand.id]; });
    for (const Value result : op.results)
      after[result.id] = function.type(result).is_tile() && (op.kind == OpKind::Reduce || passes_on);
  });
  std::vector<bool> before(function.value_count());
  std::vector<bool> between(function.value_count());
  for (auto at = ops.rbegin(); at != ops.rend(); ++at) {
    const Op& op = **at;
    const bool passes_on =
        (op.is(ir::Elementwise) || op.kind == OpKind::Reshape) && op.results.size() == 1 && before[op.result().id];
    if (passes_on && op.is(ir::Elementwise)) between[op.result().id] = after[op.result().id];
    if (!passes_on && op.kind != OpKind::Reduce) continue;
    for (const Value operand : op.operands) before[operand.id] = true;
  }
  return between;
}

std::vector<Residence> classify_values(const ir::Function& function) {
  const std::vector<bool> is_between_reductions = between_reductions(function);
  std::vector<Residence> residence(function.value_count(), Residence::Stored);
  std::vector<int> chain(function.value_count());
  ir::walk(function.body(), [&](const Op& op) {
    if (op.results.size() != 1 || !function.type(op.result()).is_tile() || !op.is(ir::Pure) || op.is(ir::Costly))
      return;
    if (is_between_reductions[op.result().id]) return;
    const bool moves = analysis::only_moves_elements(op.kind);
    if (!moves && !op.is(ir::Elementwise) && !op.operands.empty()) return;
    int length = 1;
    bool from_recomputed = true;
    for (const Value operand : op.operands) {
      length = std::max(length, chain[operand.id] + 1);
      from_recomputed &= residence[operand.id] == Residence::Recomputed || !function.type(operand).is_tile();
    }
    const bool recomputed = from_recomputed || op.kind == OpKind::Broadcast;
    if (length > kLongestRecomputedChain || (!recomputed && !moves)) return;
    residence[op.result().id] = recomputed ? Residence::Recomputed : Residence::View;
    chain[op.result().id] = length;
  });
  return residence;
}

void remark_on_dots(Plan& plan) {
  ir::walk(plan.function.body(), [&](const Op& op) {
    if (op.kind != OpKind::Dot) return;
    constexpr const char* kUnits[] = {"tcgen05", "wgmma", "mma.sync", "FMA"};
    const DotLayout& layout = plan.dots.at(&op);
    const std::string_view why = layout.limitation();
    plan.remark(op, "tensor-cores",
                fmt::format("{}{}{}", kUnits[static_cast<int>(layout.unit())], why.empty() ? "" : ": ", why));
  });
}

}  // namespace

DotLayouts lay_out_dots(const ir::Function& function, const analysis::Uses& uses, const Options& options,
                        int thread_bits) {
  std::vector<const Op*> dots;
  ir::walk(function.body(), [&](const Op& op) {
    if (op.kind == OpKind::Dot) dots.push_back(&op);
  });
  const bool chained = std::ranges::any_of(dots, [&](const Op* dot) { return feeds_dot(uses, dot->result()); });
  DotLayouts layouts;
  for (const Op* dot : dots) layouts.try_emplace(dot, function, *dot, options, thread_bits, chained);
  const TensorPlaces places = place_dots(function, uses, layouts);
  for (auto& [dot, layout] : layouts) {
    if (layout.unit() != DotLayout::Unit::Tcgen05 || places.contains(dot)) continue;
    Options without = options;
    without.optimisations.turn_off(Optimisation::TensorMemory);
    layout = DotLayout(function, *dot, without, thread_bits, chained);
  }
  return layouts;
}

bool feeds_dot(const analysis::Uses& uses, Value value) {
  ir::Values pending = {value};
  std::unordered_set<uint32_t> seen;
  while (!pending.empty()) {
    value = pending.back();
    pending.pop_back();
    for (const auto [user, index] : uses.of(value)) {
      if (user->kind == OpKind::Dot && index < 2) return true;
      const bool passes_on = (user->is(ir::Pure) || user->kind == OpKind::InlineAsm) && user->kind != OpKind::Dot &&
                             user->kind != OpKind::Reduce;
      if (passes_on && seen.insert(user->id).second)
        pending.insert(pending.end(), user->results.begin(), user->results.end());
    }
  }
  return false;
}

Plan::Plan(const ir::Function& source, const Options& target, int extra_slots)
    : function(source),
      options(target),
      threads(source.is_thread_level() ? source.threads() : 32 * target.num_warps),
      thread_bits(std::max<int>(kLaneBits, std::bit_width(static_cast<unsigned>(threads - 1)))),
      uses(source),
      facts(source),
      aliasing(source),
      residence(classify_values(source)) {
  schedule.warps = {.count = static_cast<int>(ceil_div(threads, 32))};
  schedule.awaits_launch = options.target.has_dependent_launch && options.has(Optimisation::DependentLaunch) &&
                           has_independent_programs(source);
  dots = lay_out_dots(function, uses, options, thread_bits);
  remark_on_dots(*this);
  plan_async_loads(*this, extra_slots);
  assign_layouts(*this);
  plan_async_stores(*this);
  if (options.wants_producer) plan_producer_warp(*this);
  schedule_dots(*this);
  if (options.has(Optimisation::Persistence)) overlap_nested_loops(*this);
}

GlobalAccess Plan::access(const Op& op) const { return GlobalAccess::best(function, facts, op, options); }

const AsyncCopy* Plan::copy_of(const Op& op) const {
  const auto found = copies.find(&op);
  return found == copies.end() ? nullptr : &found->second;
}

Value Plan::viewed(Value value) const {
  while (residence[value.id] == Residence::View) value = function.definition(value)->operands[0];
  return value;
}

void Plan::remark(const Op& op, std::string topic, std::string message) {
  remarks.push_back({function.location(op.location).source, std::move(topic), std::move(message)});
}

}  // namespace tilec::gpu
