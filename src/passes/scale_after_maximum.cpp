#include <cmath>
#include <limits>
#include <unordered_map>

#include "analysis/uses.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

/// `scores * scale`, used only by a maximum and as the left side of a subtraction.
struct ScaledScores {
  Value scores;
  Value scale;
};

std::optional<ScaledScores> match(const ir::Function& function, const analysis::Uses& uses, const Op& product) {
  if (product.kind != OpKind::FMul || uses.of(product.result()).size() != 2) return std::nullopt;
  const Op& maximum = *uses.of(product.result())[0].op;
  const auto [difference, side] = uses.of(product.result())[1];
  if (maximum.kind != OpKind::Reduce || ir::simple_combiner(maximum) != OpKind::FMax ||
      difference->kind != OpKind::FSub || side != 0)
    return std::nullopt;
  for (const size_t i : {0, 1}) {
    const ScaledScores found{product.operands[i], product.operands[1 - i]};
    if (function.defined_by(found.scores, OpKind::Dot) != nullptr && is_uniform(function, found.scale)) return found;
  }
  return std::nullopt;
}

Value build_maximum(ir::Builder& b, Value tile, const Op& model) {
  ir::Block combiner;
  ir::Builder inner(b.function(), combiner);
  inner.set_location(b.location());
  const Value left = b.function().add_argument(combiner, b.type(tile).element());
  inner.yield({inner.binary(OpKind::FMax, left, b.function().add_argument(combiner, b.type(left)))});
  return b.op(OpKind::Reduce, {tile}, {b.type(model.result())}, model.attributes, {combiner})->result();
}

Value scaled_maximum(ir::Builder& b, const ScaledScores& product, const Op& maximum) {
  const Value scale = uniform_scalar(b, product.scale);
  const auto scale_last = [&](ir::Builder& in) {
    const Value unscaled = build_maximum(in, product.scores, maximum);
    return in.binary(OpKind::FMul, unscaled, in.broadcast(scale, in.type(unscaled).shape));
  };
  if (const auto bits = b.function().constant_bits(scale)) {
    const double value = ir::float_value(b.type(scale).scalar, *bits);
    if (value > 0 && std::isfinite(value)) return scale_last(b);
  }
  const Value positive = b.compare(ir::Predicate::Gt, scale, b.real(b.type(scale), 0));
  const Value finite =
      b.compare(ir::Predicate::Lt, scale, b.real(b.type(scale), std::numeric_limits<double>::infinity()));
  std::vector<ir::Block> sides(2);
  ir::Builder side = b;
  side.set_block(sides[0]);
  side.yield({scale_last(side)});
  side.set_block(sides[1]);
  side.yield({build_maximum(side, side.binary(OpKind::FMul, product.scores, product.scale), maximum)});
  return b.op(OpKind::If, {b.binary(OpKind::And, positive, finite)}, {b.type(maximum.result())}, {}, std::move(sides))
      ->result();
}

}  // namespace

void scale_after_maximum(ir::Function& function) {
  const analysis::Uses uses(function);
  std::unordered_map<uint32_t, ScaledScores> products;
  rewrite_ops(function, [&](ir::Builder& b, Op& op) {
    if (const std::optional<ScaledScores> found = match(function, uses, op)) {
      products.emplace(op.result().id, *found);
      return false;
    }
    const auto product = op.operands.empty() ? products.end() : products.find(op.operands[0].id);
    if (product == products.end()) return true;
    if (op.kind == OpKind::Reduce) {
      take_over(function, scaled_maximum(b, product->second, op), op.result());
      return false;
    }
    op.kind = OpKind::Fma;
    op.operands = {product->second.scores, product->second.scale, b.unary(OpKind::FNeg, op.operands[1])};
    return true;
  });
}

}  // namespace tilec::passes
