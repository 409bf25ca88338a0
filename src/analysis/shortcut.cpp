#include "analysis/shortcut.h"

#include <algorithm>

#include "analysis/index_map.h"
#include "analysis/uses.h"

namespace tilec::analysis {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

/// How many ranges are added up in `value`. Anything but scalars and ranges counts as many.
int count_ranges(const ir::Function& function, Value value, int depth = 8) {
  constexpr int kMany = 2;
  const Op* op = function.definition(value);
  if (!function.type(value).is_tile() || function.constant_bits(value)) return 0;
  if (op == nullptr || depth == 0) return kMany;
  if (op->kind == OpKind::Arange) return 1;
  const auto in = [&](size_t index) { return count_ranges(function, op->operands[index], depth - 1); };
  if (op->kind == OpKind::Add) return in(0) + in(1);
  return only_moves_elements(op->kind) || op->kind == OpKind::Hint || op->kind == OpKind::ExtS ? in(0) : kMany;
}

std::optional<Shortcut> edge_of(const ir::Function& function, const Op& op) {
  constexpr Shortcut::Kind kInside = Shortcut::Kind::Inside;
  std::optional<Shortcut> edge;
  if (op.kind == OpKind::RemS || op.kind == OpKind::RemU) edge = {kInside, &op, op.operands[0], op.operands[1]};
  if (op.kind == OpKind::MinS) edge = {kInside, &op, op.operands[0], op.operands[1], true};
  const Op* test = op.kind == OpKind::Select ? function.defined_by(op.operands[0], OpKind::CmpI) : nullptr;
  if (test != nullptr && test->attributes.predicate == ir::Predicate::Lt && test->operands[0] == op.operands[1])
    edge = {kInside, &op, test->operands[0], test->operands[1]};
  const bool is_run = edge && count_ranges(function, edge->index) == 1 && count_ranges(function, edge->limit) == 0;
  return is_run ? edge : std::nullopt;
}

/// The values from which the addresses of the tiles that a loop of dots loads are computed.
std::vector<bool> operand_addresses(const ir::Function& function) {
  ir::Values pointers;
  ir::walk(function.body(), [&](const Op& loop) {
    if (loop.kind != OpKind::For || !ir::holds(loop, OpKind::Dot)) return;
    for (const Op* op : loop.regions[0].ops) {
      if (op->kind == OpKind::Load && function.type(op->result()).rank() > 1) pointers.push_back(op->operands[0]);
    }
  });
  std::vector<bool> reached(function.value_count());
  if (pointers.empty()) return reached;
  walk_sources(function, Uses(function), pointers, [&](Value value) {
    if (function.defined_by(value, OpKind::Load) != nullptr) return false;
    reached[value.id] = true;
    return true;
  });
  return reached;
}

}  // namespace

void Shortcut::take(Op& target) const {
  if (kind == Kind::Inside) {
    target.operands = {target.operands[target.kind == OpKind::Select ? 1 : 0]};
    target.kind = OpKind::Bitcast;
    target.attributes = {};
  } else if (kind == Kind::Short) {
    target.attributes.is_short = ir::is_division(target.kind);
  } else if (target.kind == OpKind::DivS || target.kind == OpKind::RemS) {
    target.kind = target.kind == OpKind::DivS ? OpKind::DivU : OpKind::RemU;
    target.attributes.non_negative = true;
  }
}

std::vector<Shortcut> find_shortcuts(const ir::Function& function) {
  std::vector<Shortcut> found;
  std::vector<bool> addresses;
  ir::walk(function.body(), [&](const Op& op) {
    if (op.results.size() != 1) return;
    const ir::Type& type = function.type(op.result());
    if (!type.is_tile() || !type.is_integer() || type.bits() < 32) return;
    if (op.kind == OpKind::DivS || op.kind == OpKind::RemS)
      found.push_back({Shortcut::Kind::Unsigned, &op, op.operands[0], op.operands[1]});
    const std::optional<Shortcut> edge = edge_of(function, op);
    if (edge && addresses.empty()) addresses = operand_addresses(function);
    if (edge && addresses[op.result().id]) found.push_back(*edge);
  });
  return found;
}

}  // namespace tilec::analysis
