#include <algorithm>
#include <array>
#include <map>
#include <unordered_set>

#include "analysis/index_map.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::passes {
namespace {

using analysis::Shortcut;
using ir::Op;
using ir::OpKind;
using ir::Predicate;
using ir::Value;

/// Builds the conditions of shortcuts as scalars, ahead of the operations that are to be copied.
class ConditionBuilder {
 public:
  ConditionBuilder(ir::Builder& builder, const analysis::FactTable& facts, const std::vector<Op*>& copied)
      : b_(builder), function_(builder.function()), facts_(facts) {
    ir::walk(ir::Block{{}, copied}, [&](const Op& op) {
      for (const Value result : op.results) later_.insert(result.id);
      for (const ir::Block& region : op.regions) {
        for (const Value argument : region.arguments) later_.insert(argument.id);
      }
    });
  }

  /// None if the condition cannot be computed here.
  Value condition(const Shortcut& shortcut) {
    const auto all = static_cast<uint32_t>(b_.type(shortcut.index).size() - 1);
    const analysis::Facts& index = facts_[shortcut.index];
    if ((all & ~index.known) != 0 || (all & ~facts_[shortcut.limit].constant_bits()) != 0) return {};
    int64_t reach = 0;
    for (const uint32_t bit : analysis::bits_of(all)) {
      const int64_t stride = index.stride[std::countr_zero(bit)];
      if (stride < 0 || stride >> 24 != 0) return {};
      reach += stride;
    }
    const Value first = corner(shortcut.index, false);
    const Value last = corner(shortcut.index, true);
    const Value limit = corner(shortcut.limit, false);
    if (!first || !last || !limit) return {};

    // The indices rise from the first to the last unless something wraps, which would change the distance between them.
    const Value zero = b_.integer(b_.type(first), 0);
    Value holds = b_.compare(Predicate::Eq, b_.binary(OpKind::Sub, last, first), b_.integer(b_.type(first), reach));
    for (const Value value : {first, last, limit})
      holds = b_.binary(OpKind::And, holds, b_.compare(Predicate::Ge, value, zero));
    if (shortcut.kind == Shortcut::Kind::Unsigned) return holds;
    return b_.binary(OpKind::And, holds, b_.compare(shortcut.inclusive ? Predicate::Le : Predicate::Lt, last, limit));
  }

 private:
  /// The first or the last element of a value, or none.
  Value corner(Value value, bool is_last, int depth = 32) {
    const ir::Type& type = b_.type(value);
    if (!type.is_tile() && !later_.contains(value.id)) return value;
    const Op* op = function_.definition(value);
    if (op == nullptr || depth == 0 || !op->is(ir::Pure)) return {};
    if (op->kind == OpKind::Arange) return b_.i32(is_last ? type.shape[0] - 1 : 0);
    if (analysis::only_moves_elements(op->kind) || op->kind == OpKind::Hint)
      return corner(op->operands[0], is_last, depth - 1);
    if (!op->is(ir::Elementwise) && !op->operands.empty()) return {};
    const std::pair key(value, is_last && type.is_tile());
    if (const auto found = corners_.find(key); found != corners_.end()) return found->second;
    ir::Values operands;
    for (const Value operand : op->operands) {
      if (!operands.emplace_back(corner(operand, is_last, depth - 1))) return corners_[key] = {};
    }
    return corners_[key] = b_.value(op->kind, std::move(operands), type.element(), op->attributes);
  }

  ir::Builder& b_;
  const ir::Function& function_;
  const analysis::FactTable& facts_;
  std::unordered_set<uint32_t> later_;
  std::map<std::pair<Value, bool>, Value> corners_;
};

}  // namespace

bool branch_on_shortcuts(ir::Function& function, const analysis::FactTable& facts, ir::Block& block,
                         const std::vector<Shortcut>& shortcuts,
                         const std::function<bool(const std::vector<Shortcut>&)>& pays) {
  const auto first = std::ranges::find(block.ops, shortcuts.front().op);
  const std::vector<Op*> rest(first, block.ops.end());
  ir::Block opening;
  ir::Builder b(function, opening);
  b.set_location(rest.front()->location);
  ConditionBuilder conditions(b, facts, rest);
  Value all = b.boolean(true);
  std::vector<Shortcut> tested;
  for (const Shortcut& shortcut : shortcuts) {
    const Value condition = conditions.condition(shortcut);
    if (!condition) continue;
    all = b.binary(OpKind::And, all, condition);
    tested.push_back(shortcut);
  }
  if (tested.empty() || !pays(tested)) return false;

  std::vector<ir::Block> sides = {{}, {{}, rest}};
  const bool yields = rest.back()->kind == OpKind::Yield;
  if (!yields) sides[1].ops.push_back(function.create_op(OpKind::Yield, {}, {}, b.location()));
  Copier copier(function);
  for (const Op* op : sides[1].ops) sides[0].ops.push_back(copier.copy(*op));
  for (const Shortcut& shortcut : tested) shortcut.take(*function.definition(copier[shortcut.op->result()]));

  std::vector<ir::Type> types;
  for (const Value value : sides[1].yielded()) types.push_back(function.type(value));
  const Op* branch = b.op(OpKind::If, {all}, types, {}, std::move(sides));
  if (yields) b.yield(branch->results);
  block.ops.erase(first, block.ops.end());
  block.ops.insert(block.ops.end(), opening.ops.begin(), opening.ops.end());
  return true;
}

}  // namespace tilec::passes
