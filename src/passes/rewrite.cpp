#include "passes/rewrite.h"

#include <utility>

namespace tilec::passes {
namespace {

void rewrite_block(ir::Function& function, ir::Block& block,
                   const std::function<bool(ir::Builder&, ir::Op&)>& rewrite) {
  ir::Builder builder(function, block);
  for (ir::Op* op : std::exchange(block.ops, {})) {
    for (ir::Block& region : op->regions) rewrite_block(function, region, rewrite);
    builder.set_location(op->location);
    if (rewrite(builder, *op)) block.ops.push_back(op);
  }
}

}  // namespace

void rewrite_ops(ir::Function& function, const std::function<bool(ir::Builder&, ir::Op&)>& rewrite) {
  rewrite_block(function, function.body(), rewrite);
}

void take_over(ir::Function& function, ir::Value replacement, ir::Value original) {
  ir::Op* op = function.definition(replacement);
  op->results.clear();
  function.adopt_result(op, original);
}

bool is_uniform(const ir::Function& function, ir::Value tile) {
  const ir::Op* broadcast = function.defined_by(tile, ir::OpKind::Broadcast);
  return function.constant_bits(tile) || (broadcast != nullptr && !function.type(broadcast->operands[0]).is_tile());
}

ir::Value uniform_scalar(ir::Builder& builder, ir::Value tile) {
  const ir::Function& function = builder.function();
  if (!is_uniform(function, tile)) return {};
  if (const auto bits = function.constant_bits(tile)) return builder.constant(function.type(tile).element(), *bits);
  return function.definition(tile)->operands[0];
}

}  // namespace tilec::passes
