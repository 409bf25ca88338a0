#include <algorithm>

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::passes {

void hoist_invariants(ir::Function& function) {
  // The last loop found to define each value. Inner loops come first, so what they hoist is offered again.
  std::vector<const ir::Op*> varies_in(function.value_count());
  rewrite_ops(function, [&](ir::Builder& outside, ir::Op& loop) {
    if (loop.kind != ir::OpKind::For && loop.kind != ir::OpKind::While) return true;
    const auto varies = [&](ir::Value value) { return varies_in[value.id] == &loop; };
    for (ir::Block& region : loop.regions) {
      for (const ir::Value argument : region.arguments) varies_in[argument.id] = &loop;
      std::erase_if(region.ops, [&](ir::Op* op) {
        bool stays = !op->is(ir::Pure) || std::ranges::any_of(op->operands, varies);
        for (const ir::Block& combiner : op->regions) {
          if (!stays)
            ir::walk(combiner, [&](const ir::Op& inner) { stays |= std::ranges::any_of(inner.operands, varies); });
        }
        if (!stays) outside.block().ops.push_back(op);
        for (const ir::Value result : op->results) varies_in[result.id] = stays ? &loop : nullptr;
        return !stays;
      });
    }
    return true;
  });
}

}  // namespace tilec::passes
