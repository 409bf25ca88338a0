#include "analysis/aliasing.h"
#include "passes/passes.h"

namespace tilec::passes {

void keep_polls(ir::Function& function) {
  const auto make_volatile = [&](ir::Op& op) {
    if (op.kind != ir::OpKind::Load || !ir::reads_afresh(op)) return;
    op.attributes.is_volatile |= op.attributes.cache == ir::CacheModifier::Cv || !function.type(op.result()).is_tile();
  };
  ir::walk(function.body(), [&](const ir::Op& loop) {
    if (!analysis::may_poll(loop)) return;
    for (const ir::Block& region : loop.regions) ir::walk(region, make_volatile);
  });
}

}  // namespace tilec::passes
