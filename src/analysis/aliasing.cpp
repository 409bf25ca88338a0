#include "analysis/aliasing.h"

#include "analysis/uses.h"

namespace tilec::analysis {

using ir::OpKind;

constexpr Aliasing::Roots kAnywhere = ~Aliasing::Roots{0};

Aliasing::Aliasing(const ir::Function& function, Grain grain)
    : roots_(function.value_count()), is_watched_(function.value_count()) {
  ir::walk(function.body(), [&](const ir::Op& op) {
    for (const ir::Value operand : op.operands) is_watched_[operand.id] = true;
    if (op.results.size() == 1 && !function.type(op.result()).is_tile()) is_watched_[op.result().id] = true;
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

bool Aliasing::releases(const ir::Op& atomic) {
  return atomic.attributes.semantics == ir::Semantics::Release || atomic.attributes.semantics == ir::Semantics::AcqRel;
}

const Aliasing::Summary& Aliasing::summarise(const ir::Block& block) const {
  const auto [entry, is_new] = summaries_.try_emplace(&block);
  Summary& summary = entry->second;
  if (!is_new) return summary;
  ir::walk(block, [&](const ir::Op& op) {
    if (!op.regions.empty()) return;
    const bool atomic = op.kind == OpKind::Atomic || op.kind == OpKind::AtomicCas;
    summary.has_barrier |= op.kind == OpKind::Barrier;
    summary.awaits_launch |= op.kind == OpKind::AwaitLaunch;
    summary.orders_all |= op.attributes.is_volatile || (atomic && acquires(op));
    summary.orders_writes |= atomic && releases(op);
    const unsigned effects = ir::effects_of(op);
    if ((effects & (ir::ReadsGlobal | ir::WritesGlobal)) == 0) return;
    if ((effects & ir::WritesGlobal) != 0) summary.written |= roots(op);
    summary.accessed_twice |= summary.accessed & roots(op);
    summary.accessed |= roots(op);
  });
  return summary;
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
