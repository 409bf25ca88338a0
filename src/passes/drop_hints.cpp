#include <unordered_set>

#include "passes/fold.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::passes {

using ir::Op;
using ir::OpKind;

void drop_ignored_hints(ir::Function& function) {
  std::unordered_set<ir::LocationId> loops;
  ir::walk(function.body(), [&](Op& op) {
    if (op.kind == OpKind::For || op.kind == OpKind::While) loops.insert(op.location);
  });
  std::vector<Op*> ignored;
  ir::walk(function.body(), [&](Op& hint) {
    if (hint.kind != OpKind::Hint || hint.attributes.hint == ir::HintKind::Im2col || hint.attributes.is_descriptor)
      return;
    const Op* source = function.definition(hint.operands[0]);
    while (source != nullptr && source->kind == OpKind::Hint) source = function.definition(source->operands[0]);
    // Whatever stands at a loop's own place computes its variable.
    if (source == nullptr || source->is(ir::Structured) || loops.contains(source->location) ||
        function.location(source->location).caller != function.location(hint.location).caller ||
        fold_identity(function, *source)) {
      ignored.push_back(&hint);
    }
  });
  for (Op* hint : ignored) {
    hint->kind = OpKind::Bitcast;
    hint->attributes = {};
  }
}

}  // namespace tilec::passes
