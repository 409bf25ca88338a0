#include "analysis/packs.h"

#include <algorithm>

#include "analysis/index_map.h"
#include "ir/view_access.h"

namespace tilec::analysis {
namespace {

using ir::Op;
using ir::OpKind;

std::optional<int> contiguous_axis(const ir::Function& function, const FactTable& facts, const Op& load) {
  const ir::Type& type = function.type(load.result());
  for (int axis = type.rank() - 1; axis >= 0 && has_index_bits(type.shape); --axis) {
    if (type.shape[axis] == 1) continue;
    const bool is_contiguous =
        load.kind == OpKind::ViewLoad
            ? function.constant_int(ir::ViewAccess(load).strides[axis]) == 1
            : facts.with_hints()[load.operands[0]].stride[std::countr_zero(axis_mask(type.shape, axis))] ==
                  type.bytes();
    if (is_contiguous) return axis;
  }
  return std::nullopt;
}

std::optional<int> axis_behind(const ir::Function& function, const FactTable& facts, ir::Value tile, int depth) {
  const Op* op = function.definition(tile);
  if (op == nullptr || depth == 0) return std::nullopt;
  if (op->kind == OpKind::Load || op->kind == OpKind::ViewLoad) return contiguous_axis(function, facts, *op);
  if (op->kind != OpKind::Trans && !op->is(ir::Elementwise)) return std::nullopt;
  for (const ir::Value operand : op->operands) {
    const std::optional<int> axis = axis_behind(function, facts, operand, depth - 1);
    const std::vector<int>& order = op->attributes.dims;
    if (axis) return op->kind == OpKind::Trans ? std::ranges::find(order, *axis) - order.begin() : *axis;
  }
  return std::nullopt;
}

}  // namespace

int pack_axis(const ir::Function& function, const FactTable& facts, const Op& assembly) {
  constexpr int kDeepest = 8;
  const ir::Value result = assembly.results[0];
  return axis_behind(function, facts, result, kDeepest).value_or(function.type(result).rank() - 1);
}

}  // namespace tilec::analysis
