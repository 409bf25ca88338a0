#include "analysis/divergence.h"

#include <algorithm>
#include <array>

#include "analysis/assembly.h"

namespace tilec::analysis {
namespace {

using ir::Op;
using ir::OpKind;

ir::Values controls_of(const Op& op) {
  if (op.kind == OpKind::While) return {op.regions[0].yielded()[0]};
  return {op.operands.begin(), op.operands.begin() + (op.kind == OpKind::For ? 3 : 1)};
}

bool makes_threads_meet(const Op& op) {
  constexpr std::array kKinds = {OpKind::Barrier, OpKind::Reduce, OpKind::Scan, OpKind::Atomic, OpKind::AtomicCas};
  return std::ranges::count(kKinds, op.kind) != 0;
}

/// An operation that gives a scalar from which the values come, with nothing in between to make the threads agree.
template <class Accepts>
const Op* find_source(const ir::Function& function, const Uses& uses, ir::Values pending, const Accepts& accepts) {
  std::unordered_set<uint32_t> seen;
  while (!pending.empty()) {
    const ir::Value value = pending.back();
    pending.pop_back();
    if (!seen.insert(value.id).second) continue;
    if (const Op* op = function.definition(value)) {
      if (function.type(value).size() == 1 && accepts(*op)) return op;
      if (makes_threads_meet(*op)) continue;
      if (op->is(ir::Structured)) std::ranges::copy(controls_of(*op), std::back_inserter(pending));
    }
    std::ranges::copy(sources_of(function, uses, value), std::back_inserter(pending));
  }
  return nullptr;
}

/// Whether each warp polls for itself, so that some may see the change a trip before the others. That is only for a
/// loop that can need no barrier: a write must stay in order with loads, and a tile may change its layout.
bool polls_by_warp(const ir::Function& function, const Op& op) {
  if (!may_poll(op)) return false;
  bool meet = false;
  for (const ir::Block& region : op.regions) {
    ir::walk(region, [&](const Op& inner) {
      meet |= inner.is(ir::WritesGlobal) || makes_threads_meet(inner) ||
              std::ranges::any_of(inner.operands, [&](ir::Value value) { return function.type(value).size() > 1; });
    });
  }
  return !meet;
}

struct Controls {
  ir::Values common;  ///< They steer all threads one way.
  std::unordered_set<const Op*> divergent;
};

void collect_controls(const ir::Function& function, const Uses& uses, const ir::Block& block, Controls& controls) {
  for (const Op* op : block.ops) {
    if (!op->is(ir::Structured)) continue;
    if (may_diverge(function, uses, *op)) {
      controls.divergent.insert(op);
      continue;
    }
    if (!holds(*op, OpKind::Dot)) std::ranges::copy(controls_of(*op), std::back_inserter(controls.common));
    for (const ir::Block& region : op->regions) collect_controls(function, uses, region, controls);
  }
}

}  // namespace

const Op* thread_behind(const ir::Function& function, const Uses& uses, const ir::Values& values) {
  return find_source(function, uses, values, sees_threads);
}

bool may_diverge(const ir::Function& function, const Uses& uses, const Op& op) {
  if (holds(op, OpKind::Dot) || holds(op, OpKind::Barrier)) return false;
  const bool polls = polls_by_warp(function, op);
  const auto differs = [&](const Op& source) {
    return names_thread(source) || fetches_atomically(source) || (polls && source.attributes.is_volatile);
  };
  return find_source(function, uses, controls_of(op), differs) != nullptr;
}

std::unordered_set<uint32_t> find_racy_controls(const ir::Function& function, const Uses& uses,
                                                const Aliasing& aliasing) {
  const auto may_race = [&](const Op& op) {
    if (op.kind != OpKind::Load) return samples_world(op);
    return op.attributes.is_volatile || op.attributes.cache == ir::CacheModifier::Cv ||
           (aliasing.roots(op) & aliasing.written_within(function.body())) != 0;
  };
  Controls controls;
  collect_controls(function, uses, function.body(), controls);
  std::unordered_set<uint32_t> racy;
  walk_sources(function, uses, controls.common, [&](ir::Value value) {
    const Op* op = function.definition(value);
    if (op == nullptr) return true;
    const bool diverges = controls.divergent.contains(op);
    if ((diverges || may_race(*op)) && thread_behind(function, uses, {value}) == nullptr) racy.insert(value.id);
    return !diverges;
  });
  return racy;
}

}  // namespace tilec::analysis
