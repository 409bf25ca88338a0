#include "analysis/aliasing.h"

#include <algorithm>

#include "analysis/uses.h"

namespace tilec::analysis {

using ir::OpKind;

constexpr Aliasing::Roots kAnywhere = ~Aliasing::Roots{0};

bool may_poll(const ir::Op& op) {
  if (op.kind != OpKind::While || holds(op, OpKind::Dot)) return false;
  bool reads_afresh = false;
  for (const ir::Block& region : op.regions)
    ir::walk(region, [&](const ir::Op& one) { reads_afresh |= ir::reads_afresh(one); });
  return reads_afresh;
}

Aliasing::Aliasing(const ir::Function& function, Grain grain)
    : roots_(function.value_count()), is_watched_(function.value_count()) {
  ir::walk(function.body(), [&](const ir::Op& op) {
    for (const ir::Value operand : op.operands) is_watched_[operand.id] = true;
  });
  bool watches_others = false;
  ir::walk(function.body(), [&](const ir::Op& op) {
    watches_others |=
        ir::is_atomic_load(op) || op.attributes.is_volatile || (ir::reads_afresh(op) && is_watched_[op.result().id]);
  });
  ir::walk(function.body(), [&](const ir::Op& op) {
    if (watches_others && op.results.size() == 1 && !function.type(op.result()).is_tile())
      is_watched_[op.result().id] = true;
    // Outside a poll, floats are data: kernels load them as volatile so as not to hold them in registers.
    if (op.kind == OpKind::Load && function.type(op.result()).is_float()) is_watched_[op.result().id] = false;
  });
  int count = 0;
  for (size_t i = 0; i < function.parameters().size(); ++i) {
    const ir::Value parameter = function.body().arguments[i];
    if (!function.type(parameter).pointer) continue;
    roots_[parameter.id] = Roots{1} << ((grain == Grain::Memory ? function.parameters()[i].memory : count++) % 63);
    if (grain == Grain::SharedArray) roots_[parameter.id] = kShared;
  }
  ir::walk(function.body(), [&](const ir::Op& op) {
    if (op.kind != OpKind::SharedArray) return;
    roots_[op.result().id] = grain == Grain::SharedArray ? Roots{1} << (count++ % 63) : kShared;
  });
  bool changed = true;
  const auto include = [&](ir::Value value, const ir::Values& sources) {
    if (!function.type(value).pointer) return;
    Roots roots = 0;
    bool from_pointer = false;
    for (const ir::Value source : sources) {
      roots |= roots_[source.id];
      from_pointer |= function.type(source).pointer;
    }
    roots = from_pointer ? roots | roots_[value.id] : kAnywhere;
    changed |= roots != roots_[value.id];
    roots_[value.id] = roots;
  };
  while (changed) {
    changed = false;
    ir::walk(function.body(), [&](const ir::Op& op) {
      if (op.kind == OpKind::SharedArray) return;
      for (size_t i = 0; i < op.results.size(); ++i) {
        if (!op.is(ir::Structured)) {
          include(op.results[i], op.operands);
          continue;
        }
        const Carried values = carried(op, i);
        include(values.result, values.sources);
        for (const ir::Value argument : values.arguments) include(argument, values.sources);
      }
    });
  }
}

Aliasing::Roots Aliasing::roots(const ir::Op& access) const {
  return access.kind == OpKind::InlineAsm ? kAnywhere : roots_[access.operands[0].id];
}

bool Aliasing::acquires(const ir::Op& atomic) const {
  const ir::Semantics semantics = atomic.attributes.semantics;
  return (semantics == ir::Semantics::Acquire || semantics == ir::Semantics::AcqRel) && is_watched_[atomic.result().id];
}

bool Aliasing::releases(const ir::Op& op) {
  const ir::Semantics semantics = op.attributes.semantics;
  return (op.kind == OpKind::Atomic || op.kind == OpKind::AtomicCas) &&
         (semantics == ir::Semantics::Release || semantics == ir::Semantics::AcqRel);
}

bool Aliasing::orders_all(const ir::Op& op) const {
  const bool atomic = op.kind == OpKind::Atomic || op.kind == OpKind::AtomicCas;
  const bool is_flag = op.attributes.is_volatile && (op.kind != OpKind::Load || is_watched_[op.result().id]);
  return is_flag || (atomic && acquires(op)) || may_poll(op);
}

const Aliasing::Summary& Aliasing::summarise(const ir::Block& block) const {
  const auto [entry, is_new] = summaries_.try_emplace(&block);
  Summary& summary = entry->second;
  if (!is_new) return summary;
  ir::walk(block, [&](const ir::Op& op) {
    summary.orders_all |= orders_all(op);
    if (!op.regions.empty()) return;
    summary.has_barrier |= op.kind == OpKind::Barrier;
    summary.awaits_launch |= op.kind == OpKind::AwaitLaunch;
    summary.orders_writes |= releases(op);
    const unsigned effects = ir::effects_of(op);
    if ((effects & (ir::ReadsGlobal | ir::WritesGlobal)) == 0) return;
    if ((effects & ir::WritesGlobal) != 0) summary.written |= roots(op);
    summary.accessed_twice |= summary.accessed & roots(op);
    summary.accessed |= roots(op);
  });
  return summary;
}

bool Aliasing::synchronises_up_to(const ir::Op& last, const ir::Block& block) const {
  if (!summarise(block).orders_all && !has_barrier(block)) return false;
  for (const ir::Op* op : block.ops) {
    const auto synchronises = [&](const ir::Block& inner) { return summarise(inner).orders_all || has_barrier(inner); };
    if (op->kind == OpKind::Barrier || orders_all(*op) || std::ranges::any_of(op->regions, synchronises)) return true;
    if (op == &last) break;
  }
  return false;
}

bool Aliasing::is_ordered_within(const ir::Op& access, const ir::Block& block) const {
  return has_barrier(block) || summarise(block).awaits_launch || conflicts_within(access, block);
}

bool Aliasing::synchronises_within(const ir::Op& access, const ir::Block& block) const {
  const Summary& summary = summarise(block);
  return summary.orders_all || (summary.orders_writes && access.is(ir::WritesGlobal));
}

bool Aliasing::conflicts_within(const ir::Op& access, const ir::Block& block) const {
  const Summary& summary = summarise(block);
  return synchronises_within(access, block) ||
         ((access.is(ir::WritesGlobal) ? summary.accessed_twice : summary.written) & roots(access)) != 0;
}

}  // namespace tilec::analysis
