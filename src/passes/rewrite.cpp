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

ir::Values combine_like(ir::Builder& b, const ir::Op& op, ir::OpKind kind, const ir::Values& tiles,
                        const ir::Attributes& attributes) {
  ir::Function& function = b.function();
  const ir::Block& original = op.regions[0];
  const size_t count = original.yielded().size();
  std::vector<ir::Block> regions(1);
  Copier copier(function);
  ir::Values sides[2];
  for (size_t side = 0; side < 2; ++side) {
    for (const ir::Value tile : tiles) sides[side].push_back(function.add_argument(regions[0], b.type(tile).element()));
    for (size_t i = 0; i < count; ++i) copier.substitute(original.arguments[side * count + i], sides[side][i]);
  }
  for (const ir::Op* inner : original.ops) regions[0].ops.push_back(copier.copy(*inner));
  if (tiles.size() > count) {
    ir::Values results = regions[0].yielded();
    regions[0].ops.pop_back();
    ir::Builder inner(function, regions[0]);
    inner.set_location(b.location());
    for (size_t i = 0; i < count; ++i)
      results[i] = inner.select(sides[1].back(), inner.select(sides[0].back(), results[i], sides[1][i]), sides[0][i]);
    results.push_back(inner.binary(ir::OpKind::Or, sides[0].back(), sides[1].back()));
    inner.yield(results);
  }
  std::vector<ir::Type> types;
  for (const ir::Value tile : tiles) {
    ir::Shape& shape = types.emplace_back(b.type(tile)).shape;
    if (kind == ir::OpKind::Reduce) shape.erase(shape.begin() + attributes.axis);
  }
  ir::Values results = b.op(kind, tiles, types, attributes, std::move(regions))->results;
  results.resize(count);
  return results;
}

}  // namespace tilec::passes
