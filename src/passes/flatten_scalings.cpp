#include <algorithm>

#include "analysis/index_map.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

bool may_always_run(const Op* op) {
  const bool is_cheap = op->is(ir::Elementwise) || op->operands.empty() || analysis::only_moves_elements(op->kind);
  return op->kind == OpKind::Yield || (op->is(ir::Pure) && is_cheap);
}

/// If result `index` of `branch` is a tile as it was or else a multiple of it, the factor.
Value factor_of(const ir::Function& function, const Op& branch, size_t index) {
  const Value unchanged = branch.regions[1].yielded()[index];
  const Op* product = function.defined_by(branch.regions[0].yielded()[index], OpKind::FMul);
  if (product == nullptr || std::ranges::count(product->operands, unchanged) != 1) return {};
  return product->operands[product->operands[0] == unchanged ? 1 : 0];
}

}  // namespace

void flatten_scalings(ir::Function& function, int64_t least_bytes) {
  bool changed = false;
  rewrite_ops(function, [&](ir::Builder& b, const Op& op) {
    if (op.kind != OpKind::If) return true;
    int64_t bytes = 0;
    for (size_t i = 0; i < op.results.size(); ++i) {
      if (factor_of(function, op, i)) bytes += b.type(op.results[i]).size() * b.type(op.results[i]).bytes();
    }
    const auto is_simple = [](const ir::Block& side) { return std::ranges::all_of(side.ops, may_always_run); };
    if (bytes < least_bytes || !std::ranges::all_of(op.regions, is_simple)) return true;

    std::vector<Op*>& ops = b.block().ops;
    for (const ir::Block& side : op.regions) ops.insert(ops.end(), side.ops.begin(), side.ops.end() - 1);
    for (size_t i = 0; i < op.results.size(); ++i) {
      const ir::Type type = b.type(op.results[i]);
      const Value condition = b.broadcast(op.operands[0], type.shape);
      const Value otherwise = op.regions[1].yielded()[i];
      const Value factor = factor_of(function, op, i);
      const Value merged = factor ? b.binary(OpKind::FMul, otherwise, b.select(condition, factor, b.real(type, 1)))
                                  : b.select(condition, op.regions[0].yielded()[i], otherwise);
      take_over(function, merged, op.results[i]);
    }
    changed = true;
    return false;
  });
  if (changed) remove_dead_code(function);
}

}  // namespace tilec::passes
