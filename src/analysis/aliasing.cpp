#include "analysis/aliasing.h"

#include "analysis/uses.h"

namespace tilec::analysis {

using ir::OpKind;

constexpr Aliasing::Roots kAnywhere = ~Aliasing::Roots{0};

Aliasing::Aliasing(const ir::Function& function) : roots_(function.value_count()), is_watched_(function.value_count()) {
  ir::walk(function.body(), [&](const ir::Op& op) {
    for (const ir::Value operand : op.operands) is_watched_[operand.id] = true;
    if (op.results.size() == 1 && !function.type(op.result()).is_tile()) is_watched_[op.result().id] = true;
  });
  int count = 0;
  for (const ir::Value parameter : function.body().arguments) {
    if (function.type(parameter).pointer) roots_[parameter.id] = Roots{1} << (count++ % 64);
  }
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

bool Aliasing::is_ordered_within(const ir::Op& access, const ir::Block& block) const {
  const bool writes = access.is(ir::WritesGlobal);
  bool ordered = false;
  ir::walk(block, [&](const ir::Op& other) {
    if (&other == &access || !other.regions.empty()) return;
    const bool atomic = other.kind == OpKind::Atomic || other.kind == OpKind::AtomicCas;
    const bool synchronises = atomic && (acquires(other) || (writes && releases(other)));
    const unsigned conflicts = writes ? ir::ReadsGlobal | ir::WritesGlobal : ir::WritesGlobal;
    ordered |= other.kind == OpKind::Barrier || other.attributes.is_volatile || synchronises ||
               ((ir::effects_of(other) & conflicts) != 0 && (roots(other) & roots(access)) != 0);
  });
  return ordered;
}

}  // namespace tilec::analysis
