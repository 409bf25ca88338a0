#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "analysis/uses.h"
#include "passes/fold.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

/// Where a value comes from, behind any hints.
struct Source {
  const Op* op = nullptr;
  /// If loops carry it: the outermost of them, and the operand that is its initial value there.
  const Op* loop = nullptr;
  size_t operand = 0;
};

/// Triton first runs through a loop's body with the values from before it, so a hint there lands on one of those.
Source source_of(const ir::Function& function, const analysis::Uses& uses, Value value) {
  Source source;
  while (true) {
    source.op = function.definition(value);
    if (source.op != nullptr && source.op->kind != OpKind::Hint) return source;
    if (source.op != nullptr) {
      value = source.op->operands[0];
      continue;
    }
    const Op* loop = uses.parent(value);
    if (loop == nullptr || loop->kind != OpKind::For || value == loop->regions[0].arguments[0]) return source;
    source.loop = loop;
    source.operand = std::ranges::find(loop->regions[0].arguments, value) - loop->regions[0].arguments.begin() + 2;
    value = loop->operands[source.operand];
  }
}

}  // namespace

void drop_ignored_hints(ir::Function& function) {
  std::unordered_set<ir::LocationId> loops;
  std::vector<Op*> hints;
  ir::walk(function.body(), [&](Op& op) {
    if (op.kind == OpKind::For || op.kind == OpKind::While) loops.insert(op.location);
    if (op.kind == OpKind::Hint && op.attributes.hint != ir::HintKind::Im2col && !op.attributes.is_descriptor)
      hints.push_back(&op);
  });
  if (hints.empty()) return;
  const analysis::Uses uses(function);
  std::vector<Op*> ignored;
  std::unordered_map<const Op*, std::vector<std::pair<size_t, ir::Attributes>>> initial_hints;
  for (Op* hint : hints) {
    const auto [source, loop, operand] = source_of(function, uses, hint->operands[0]);
    // Whatever stands at a loop's own place computes its variable.
    const bool has_place = source != nullptr && !source->is(ir::Structured) && !loops.contains(source->location) &&
                           function.location(source->location).caller == function.location(hint->location).caller &&
                           !fold_identity(function, *source);
    if (has_place && loop != nullptr) initial_hints[loop].emplace_back(operand, hint->attributes);
    if (!has_place || loop != nullptr) ignored.push_back(hint);
  }
  for (Op* hint : ignored) {
    hint->kind = OpKind::Bitcast;
    hint->attributes = {};
  }
  rewrite_ops(function, [&](ir::Builder& b, Op& loop) {
    if (!initial_hints.contains(&loop)) return true;
    for (const auto& [operand, attributes] : initial_hints.at(&loop)) {
      Value& initial = loop.operands[operand];
      initial = b.value(OpKind::Hint, {initial}, b.type(initial), attributes);
    }
    return true;
  });
}

}  // namespace tilec::passes
