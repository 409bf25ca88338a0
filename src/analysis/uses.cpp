#include "analysis/uses.h"

#include <algorithm>

namespace tilec::analysis {

using ir::OpKind;

Uses::Uses(const ir::Function& function)
    : uses_(function.value_count()), op_parents_(function.op_count()), value_parents_(function.value_count()) {
  record(function.body(), nullptr);
}

void Uses::record(const ir::Block& block, const ir::Op* parent) {
  for (const ir::Value argument : block.arguments) value_parents_[argument.id] = parent;
  for (const ir::Op* op : block.ops) {
    op_parents_[op->id] = parent;
    for (size_t i = 0; i < op->operands.size(); ++i) uses_[op->operands[i].id].push_back({op, i});
    for (const ir::Value result : op->results) value_parents_[result.id] = parent;
    for (const ir::Block& region : op->regions) record(region, op);
  }
}

bool Uses::is_inside(ir::Value value, const ir::Op& ancestor) const {
  const ir::Op* op = parent(value);
  while (op != nullptr && op != &ancestor) op = parent(*op);
  return op != nullptr;
}

Carried carried(const ir::Op& op, size_t index) {
  const ir::Block& first = op.regions.front();
  const ir::Block& last = op.regions.back();
  const ir::Value result = op.results[index];
  if (op.kind == OpKind::If) return {result, {}, {first.yielded()[index], last.yielded()[index]}};
  if (op.kind == OpKind::For)
    return {result, {first.arguments[index + 1]}, {op.operands[index + 3], first.yielded()[index]}};
  return {result, {first.arguments[index], last.arguments[index]}, {op.operands[index], last.yielded()[index]}};
}

ir::Values sources_of(const ir::Function& function, const Uses& uses, ir::Value value) {
  const auto position = [&](const ir::Values& values) { return std::ranges::find(values, value) - values.begin(); };
  if (const ir::Op* op = function.definition(value)) {
    return op->is(ir::Structured) ? carried(*op, position(op->results)).sources : op->operands;
  }
  const ir::Op* owner = uses.parent(value);
  if (owner == nullptr) return {};
  if (!owner->is(ir::Structured)) return owner->operands;
  const ir::Values& first = owner->regions.front().arguments;
  if (owner->kind == OpKind::For) {
    if (value == first[0]) return {owner->operands[0], owner->operands[2]};
    return carried(*owner, position(first) - 1).sources;
  }
  return carried(*owner, std::min(position(first), position(owner->regions.back().arguments))).sources;
}

void walk_sources(const ir::Function& function, const Uses& uses, ir::Values values,
                  const std::function<bool(ir::Value)>& visit) {
  std::vector<bool> seen(function.value_count());
  while (!values.empty()) {
    const ir::Value value = values.back();
    values.pop_back();
    if (seen[value.id]) continue;
    seen[value.id] = true;
    if (visit(value)) std::ranges::copy(sources_of(function, uses, value), std::back_inserter(values));
  }
}

}  // namespace tilec::analysis
