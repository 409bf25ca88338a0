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

ir::Op* Copier::copy(const ir::Op& op) {
  ir::Op* copied = function_.create_op(op.kind, op.operands, op.attributes, op.location);
  for (ir::Value& operand : copied->operands) operand = (*this)[operand];
  for (const ir::Block& region : op.regions) {
    ir::Block& block = copied->regions.emplace_back();
    for (const ir::Value argument : region.arguments)
      substitute(argument, function_.add_argument(block, function_.type(argument)));
    for (const ir::Op* inner : region.ops) block.ops.push_back(copy(*inner));
  }
  for (const ir::Value result : op.results) substitute(result, function_.add_result(copied, function_.type(result)));
  return copied;
}

ir::Value Copier::operator[](ir::Value value) const {
  const auto found = replacements_.find(value.id);
  return found == replacements_.end() ? value : found->second;
}

}  // namespace tilec::passes
