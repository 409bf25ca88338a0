#include "analysis/dealing.h"

#include <algorithm>

#include "analysis/assembly.h"
#include "analysis/index_map.h"
#include "ir/view_access.h"
#include "support/bits.h"

namespace tilec::analysis {
namespace {

using ir::Op;
using ir::OpKind;

std::optional<int> contiguous_axis(const ir::Function& function, const FactTable& facts, const Op& access) {
  const ir::Type& type = function.type(access.kind == OpKind::Store ? access.operands[1] : access.result());
  for (int axis = type.rank() - 1; axis >= 0 && has_index_bits(type.shape); --axis) {
    if (type.shape[axis] == 1) continue;
    const bool is_contiguous =
        access.kind == OpKind::ViewLoad
            ? function.constant_int(ir::ViewAccess(access).strides[axis]) == 1
            : facts.with_hints()[access.operands[0]].stride[std::countr_zero(axis_mask(type.shape, axis))] ==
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

/// An axis, and how many of its bits make a vector.
struct Vector {
  int bits = 0;
  int axis = 0;
};

std::optional<Vector> widest_vector(const ir::Function& function, const FactTable& facts, const ir::Shape& shape) {
  std::optional<Vector> widest;
  ir::walk(function.body(), [&](const Op& op) {
    if ((op.kind != OpKind::Load && op.kind != OpKind::Store) || function.type(op.operands[0]).shape != shape) return;
    const std::optional<int> axis = contiguous_axis(function, facts, op);
    if (!axis) return;
    const Facts& pointers = facts.with_hints()[op.operands[0]];
    const int unit = log2_of(ir::byte_width(function.type(op.operands[0]).scalar));
    uint32_t taken = 0;
    for (const uint32_t bit : bits_of(axis_mask(shape, *axis))) {
      const int step = unit + std::popcount(taken);
      if (step == 4 || pointers.stride[std::countr_zero(bit)] != 1 << step ||
          pointers.keeping(taken | bit).alignment <= step)
        break;
      taken |= bit;
    }
    if (!widest || std::popcount(taken) > widest->bits) widest = {std::popcount(taken), *axis};
  });
  return widest;
}

}  // namespace

Dealing dealing_of(const ir::Function& function, const FactTable& facts, const Op& assembly) {
  constexpr int kDeepest = 8;
  const ir::Value result = assembly.results[0];
  const ir::Type& type = function.type(result);
  Vector vector{0, type.rank() - 1};
  if (sees_layout(assembly)) {
    vector = widest_vector(function, facts, type.shape).value_or(vector);
    vector.bits = std::min(vector.bits, log2_of(ceil_div(type.size(), assembly.attributes.dims.at(0))));
  }
  if (assembly.attributes.pack > 1)
    vector.axis = axis_behind(function, facts, result, kDeepest).value_or(type.rank() - 1);
  Dealing dealing{bits_of(static_cast<uint32_t>(type.size() - 1)),
                  std::max(vector.bits, std::countr_zero<unsigned>(assembly.attributes.pack))};
  const uint32_t along = axis_mask(type.shape, vector.axis);
  std::stable_partition(dealing.order.begin(), dealing.order.end(), [&](uint32_t bit) { return (bit & along) != 0; });
  return dealing;
}

}  // namespace tilec::analysis
