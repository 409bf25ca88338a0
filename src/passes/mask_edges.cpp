// `rows % M` keeps a load in bounds, but hides from the copy engine that the rows lie side by side. What is computed
// for the rows past the edge is nearly always dropped by the store's mask, and then they may as well load zeros.

#include <algorithm>
#include <unordered_map>

#include "analysis/index_map.h"
#include "analysis/uses.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Predicate;
using ir::Value;

/// Follows the positions past an edge through everything that they reach.
class Outside {
 public:
  Outside(ir::Function& function, const analysis::Shortcut& edge) : function_(function), uses_(function), edge_(edge) {}

  /// Whether they stay on one axis of each tile, and end at masks.
  bool is_unseen() {
    const ir::Type& type = function_.type(edge_.index);
    const auto axis = std::ranges::find(type.shape, type.size());
    if (axis == type.shape.end() || type.size() == 1) return false;
    const auto along = static_cast<int>(axis - type.shape.begin());
    index_ = plain(edge_.index, along);
    is_contained_ = static_cast<bool>(index_);
    reach(edge_.op->result(), along);
    while (is_contained_ && !pending_.empty()) {
      const Value value = pending_.back();
      pending_.pop_back();
      for (const auto [user, index] : uses_.of(value)) follow(*user, index, axes_.at(value.id));
    }
    return is_contained_;
  }

  void mask_loads() {
    rewrite_ops(function_, [&](ir::Builder& b, Op& op) {
      const auto load = loads_.find(&op);
      if (load == loads_.end()) return true;
      const Value inside = b.compare(edge_.inclusive ? Predicate::Le : Predicate::Lt, edge_.index, edge_.limit);
      const Value mask = b.along_axis(b.reshape(inside, {static_cast<int>(b.type(inside).size())}), load->second,
                                      b.type(op.result()).shape);
      if (op.operands.size() == 1) {
        op.operands.push_back(mask);
      } else {
        op.operands[1] = b.binary(OpKind::And, op.operands[1], mask);
      }
      return true;
    });
  }

 private:
  void reach(Value value, std::optional<int> axis) {
    const auto [entry, is_new] = axes_.try_emplace(value.id, axis.value_or(-1));
    is_contained_ &= entry->second == axis;
    if (is_new) pending_.push_back(value);
  }

  void carry(const Op& op, size_t index, int axis) {
    // The edge's index must be at hand for every load, and from the same iteration.
    is_contained_ &= op.is(ir::Structured) && !uses_.is_inside(edge_.op->result(), op);
    if (!is_contained_) return;
    const analysis::Carried values = analysis::carried(op, index);
    reach(values.result, axis);
    for (const Value argument : values.arguments) reach(argument, axis);
  }

  void follow(const Op& op, size_t index, int axis) {
    const int rank = function_.type(op.operands[index]).rank();
    if (op.kind == OpKind::Yield) return carry(*uses_.parent(op), index, axis);
    if (op.kind == OpKind::For || op.kind == OpKind::While)
      return carry(op, index - (op.operands.size() - op.results.size()), axis);
    if (op.kind == OpKind::Store || (op.kind == OpKind::Atomic && uses_.of(op.result()).empty())) {
      is_contained_ &= op.operands.size() > 2 && is_false_outside(op.operands[2], axis);
    } else if (op.kind == OpKind::Load && !op.attributes.is_volatile) {
      if (index < 2) loads_[&op] = axis;
      reach(op.result(), axis);
    } else if (analysis::only_moves_elements(op.kind)) {
      reach(op.result(), axis_after(op, axis));
    } else if (op.kind == OpKind::Dot && op.operands.size() == 3) {
      const bool is_summed = index < 2 && axis == rank - 1 - static_cast<int>(index);
      reach(op.result(), is_summed ? std::nullopt : std::optional(axis));
    } else if (op.kind == OpKind::Reduce && axis != op.attributes.axis) {
      for (const Value result : op.results) reach(result, axis > op.attributes.axis ? axis - 1 : axis);
    } else if (op.is(ir::Elementwise) && op.is(ir::Pure) && (op.kind != OpKind::Hint || op.operands.size() == 1)) {
      reach(op.result(), axis);
    } else {
      is_contained_ = false;
    }
  }

  std::optional<int> axis_after(const Op& move, int axis) const {
    const ir::Shape& shape = function_.type(move.result()).shape;
    for (int after = 0; after < std::ssize(shape); ++after) {
      if (shape[after] > 1 && analysis::source_axis(function_, move, after) == axis) return after;
    }
    return std::nullopt;
  }

  /// `value` without what only spreads it or widens it. A tile must run along `axis`, if that is given.
  Value plain(Value value, std::optional<int> axis = {}) const {
    const bool has_axis = axis.has_value();
    for (const Op* op = function_.definition(value); op != nullptr; op = function_.definition(value)) {
      const bool moves = analysis::only_moves_elements(op->kind);
      if (!moves && op->kind != OpKind::ExtS && op->kind != OpKind::Hint) break;
      if (moves && has_axis && !(axis = analysis::source_axis(function_, *op, *axis))) return {};
      value = op->operands[0];
    }
    return value;
  }

  /// Whether `bound` is the first index past the edge.
  bool is_the_end(Value bound) const {
    bound = plain(bound);
    const Value limit = plain(edge_.limit);
    const std::optional<int64_t> number = function_.constant_int(limit);
    if (number && *number < INT64_MAX) return function_.constant_int(bound) == *number + (edge_.inclusive ? 1 : 0);
    if (function_.type(limit).is_tile() || !edge_.inclusive) return !function_.type(limit).is_tile() && bound == limit;
    // Where this subtraction wraps, nothing is stored.
    const Op* last = function_.defined_by(limit, OpKind::Sub);
    return last != nullptr && plain(last->operands[0]) == bound && function_.constant_int(last->operands[1]) == 1;
  }

  bool is_false_outside(Value mask, int axis) const {
    const Op* op = function_.definition(mask);
    if (op == nullptr) return false;
    if (op->kind == OpKind::And)
      return is_false_outside(op->operands[0], axis) || is_false_outside(op->operands[1], axis);
    if (analysis::only_moves_elements(op->kind)) {
      const std::optional<int> source = analysis::source_axis(function_, *op, axis);
      return source && is_false_outside(op->operands[0], *source);
    }
    const bool is_swapped = op->attributes.predicate == Predicate::Gt;
    return op->kind == OpKind::CmpI && (is_swapped || op->attributes.predicate == Predicate::Lt) &&
           plain(op->operands[is_swapped ? 1 : 0], axis) == index_ && is_the_end(op->operands[is_swapped ? 0 : 1]);
  }

  ir::Function& function_;
  analysis::Uses uses_;
  const analysis::Shortcut& edge_;
  Value index_;  ///< The plain form of the edge's.
  std::unordered_map<uint32_t, int> axes_;
  std::unordered_map<const Op*, int> loads_;  ///< Those whose addresses or masks it reaches.
  ir::Values pending_;
  bool is_contained_ = true;
};

}  // namespace

bool mask_instead_of_edge(ir::Function& function, const analysis::Shortcut& edge) {
  // A remainder also changes the indices below zero, which pass the store's mask.
  const bool is_remainder = edge.op->kind == OpKind::RemS || edge.op->kind == OpKind::RemU;
  if (is_remainder && !edge.op->attributes.non_negative) return false;
  Outside outside(function, edge);
  if (!outside.is_unseen()) return false;
  outside.mask_loads();
  edge.take(*function.definition(edge.op->result()));
  return true;
}

}  // namespace tilec::passes
