#include <algorithm>
#include <cstdlib>
#include <set>

#include "analysis/facts.h"
#include "analysis/index_map.h"
#include "analysis/uses.h"
#include "ir/view_access.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

bool can_overflow(OpKind kind) {
  return kind == OpKind::Add || kind == OpKind::Sub || kind == OpKind::Mul || kind == OpKind::Shl;
}

/// Whether it makes a small number of a large one, as the last step of a hash does.
bool reduces(OpKind kind) {
  return kind == OpKind::DivS || kind == OpKind::RemS || kind == OpKind::ShrS || kind == OpKind::And ||
         kind == OpKind::CmpI;
}

/// Whether, as long as nothing overflows, it gives the same number on operands that are sign-extended.
bool has_wide_form(const Op& op) {
  if (op.kind == OpKind::CmpI) return op.attributes.predicate < ir::Predicate::LtU;
  constexpr OpKind kOthers[] = {OpKind::Or,     OpKind::Xor,   OpKind::MinS,   OpKind::MinU,
                                OpKind::MaxS,   OpKind::AbsS,  OpKind::Select, OpKind::Hint,
                                OpKind::AddPtr, OpKind::Slice, OpKind::Concat};
  return !op.attributes.is_unsigned &&
         (can_overflow(op.kind) || reduces(op.kind) || analysis::only_moves_elements(op.kind) ||
          std::ranges::count(kOthers, op.kind) != 0);
}

class Widener {
 public:
  /// Ranges come from `model`, which has the same values.
  Widener(ir::Function& function, const ir::Function& model)
      : function_(function),
        uses_(function),
        facts_(model),
        may_wrap_(function.value_count()),
        is_hash_(function.value_count()),
        visited_(function.value_count()) {}

  void run() {
    classify(function_.body());
    ir::walk(function_.body(), [&](const Op& op) { add_roots(op); });
    // A comparison of an index that has become wide must see all of it.
    while (!pending_.empty()) {
      const Value value = pending_.back();
      pending_.pop_back();
      follow(value);
      for (const auto [user, index] : uses_.of(value)) {
        if (user->kind == OpKind::CmpI && is_wide(value)) reach(user->result());
      }
    }
    rewrite();
  }

 private:
  bool is_i32(Value value) const { return function_.type(value).is_integer() && function_.type(value).bits() == 32; }
  bool is_wide(Value value) const { return value.id < visited_.size() && visited_[value.id] && may_wrap_[value.id]; }
  bool any_hash(const ir::Values& values) const {
    return std::ranges::any_of(values, [&](Value value) { return is_hash_[value.id]; });
  }
  bool is_followed(const Op& op) const { return has_wide_form(op) && !(reduces(op.kind) && any_hash(op.operands)); }

  /// Hashes multiply by such numbers, and mean the product to wrap.
  bool is_mixing_constant(Value value) const {
    const analysis::Range& range = facts_[value].range;
    return range.low == range.high && range.low % 2 != 0 && std::abs(range.low) >= 1 << 24;
  }

  /// Finds the i32 values that could be different numbers in 64 bits.
  void classify(const ir::Block& block) {
    const auto wraps = [&](Value value) -> bool { return may_wrap_[value.id]; };
    for (const Op* op : block.ops) {
      if (op->kind == OpKind::For) {
        const Value index = op->regions[0].arguments[0];
        may_wrap_[index.id] = is_i32(index) && std::any_of(op->operands.begin(), op->operands.begin() + 3, wraps);
      }
      for (size_t i = 0; op->is(ir::Structured) && i < op->results.size(); ++i) {
        const analysis::Carried values = analysis::carried(*op, i);
        may_wrap_[values.result.id] = is_i32(values.result);
        for (const Value argument : values.arguments) may_wrap_[argument.id] = is_i32(argument);
      }
      for (const ir::Block& region : op->regions) classify(region);
      for (size_t i = 0; op->is(ir::Structured) && i < op->results.size(); ++i)
        is_hash_[op->results[i].id] = any_hash(analysis::carried(*op, i).sources);
      if (op->results.size() != 1 || !is_i32(op->result()) || !is_followed(*op)) continue;
      const bool is_unbounded = facts_[op->result()].range.low == analysis::Range::whole(32).low;
      may_wrap_[op->result().id] = (can_overflow(op->kind) && is_unbounded) || std::ranges::any_of(op->operands, wraps);
      is_hash_[op->result().id] =
          any_hash(op->operands) ||
          (op->kind == OpKind::Mul && (is_mixing_constant(op->operands[0]) || is_mixing_constant(op->operands[1])));
    }
  }

  void reach(Value value) {
    if (!visited_[value.id]) pending_.push_back(value);
    visited_[value.id] = true;
  }

  /// The operand is part of an address or a mask. With `insists` it must have 64 bits; otherwise it may.
  void demand(const Op& op, size_t index, bool insists) {
    reach(op.operands[index]);
    if (is_i32(op.operands[index]) && (insists || may_wrap_[op.operands[index].id]))
      wide_operands_.emplace(op.id, index);
  }

  /// Addresses, masks, and whatever decides if an access happens.
  void add_roots(const Op& op) {
    if (op.kind == OpKind::If) reach(op.operands[0]);
    if (op.kind == OpKind::While) reach(op.regions[0].yielded()[0]);
    if (op.kind == OpKind::For) reach(op.regions[0].arguments[0]);
    if (ir::is_view_access(op.kind) || op.kind == OpKind::CheckDescriptor) return add_view(op);
    for (size_t i = 0; i < op.operands.size(); ++i) {
      const bool is_mask = op.is(ir::ReadsGlobal | ir::WritesGlobal) && i == (op.kind == OpKind::Load ? 1 : 2);
      const ir::Type& type = function_.type(op.operands[i]);
      if (type.pointer || (is_mask && type.is_bool())) reach(op.operands[i]);
    }
  }

  void add_view(const Op& op) {
    const ir::ViewAccess view(op);
    const auto rank = static_cast<size_t>(view.rank());
    for (size_t i = 0; i <= 2 * rank; ++i) reach(op.operands[i]);
    // The copy engine takes offsets of 32 bits, and those reach all of an axis whose extent has no more.
    for (size_t axis = 0; axis < view.offsets.size() && !op.attributes.is_descriptor; ++axis) {
      const Op* widening = function_.defined_by(view.extents[axis], OpKind::ExtS);
      const bool is_short =
          widening != nullptr ? !may_wrap_[widening->operands[0].id] : facts_[view.extents[axis]].range.high >> 31 == 0;
      if (!is_short) demand(op, 1 + 2 * rank + axis, false);
    }
  }

  void follow(Value value) {
    if (function_.type(value).is_float() || (is_i32(value) && !may_wrap_[value.id])) return;
    const Op* op = function_.definition(value);
    if (op == nullptr || op->is(ir::Structured)) return follow_carried(value, op != nullptr ? op : uses_.parent(value));
    const bool passes_on = op->kind == OpKind::ExtS || op->kind == OpKind::Bitcast ||
                           (function_.type(value).bits() == 64 && op->kind >= OpKind::Add && op->kind <= OpKind::AbsS);
    if (!passes_on && !is_followed(*op)) return;
    const bool compares_wide =
        op->kind == OpKind::CmpI && (may_wrap_[op->operands[0].id] || may_wrap_[op->operands[1].id]);
    for (size_t i = 0; i < (op->kind == OpKind::Hint || op->kind == OpKind::Slice ? 1 : op->operands.size()); ++i)
      demand(*op, i, is_i32(value) || compares_wide);
  }

  void follow_carried(Value value, const Op* owner) {
    if (owner == nullptr || !owner->is(ir::Structured)) return;
    if (owner->kind == OpKind::For && value == owner->regions[0].arguments[0]) {
      for (size_t bound = 0; bound < 3; ++bound) demand(*owner, bound, true);
      return;
    }
    for (size_t i = 0; i < owner->results.size(); ++i) {
      const analysis::Carried values = analysis::carried(*owner, i);
      if (value != values.result && std::ranges::count(values.arguments, value) == 0) continue;
      reach(values.result);
      for (const Value argument : values.arguments) reach(argument);
      const Op& first = owner->kind == OpKind::If ? *owner->regions[0].ops.back() : *owner;
      demand(first, first.operands.size() - owner->results.size() + i, true);
      demand(*owner->regions.back().ops.back(), i, true);
    }
  }

  void rewrite() {
    for (uint32_t id = 0; id < visited_.size(); ++id) {
      if (is_wide({id})) function_.set_type({id}, function_.type({id}).with_scalar(ir::Scalar::I64));
    }
    rewrite_ops(function_, [&](ir::Builder& b, Op& op) {
      if (op.kind == OpKind::ExtS && is_wide(op.operands[0])) {
        op.kind = OpKind::Bitcast;
        return true;
      }
      for (size_t i = 0; i < op.operands.size(); ++i) {
        const bool wants_wide = wide_operands_.contains({op.id, i});
        if (wants_wide || is_wide(op.operands[i]))
          op.operands[i] = b.resize_signed(op.operands[i], wants_wide ? ir::Scalar::I64 : ir::Scalar::I32);
      }
      return true;
    });
  }

  ir::Function& function_;
  analysis::Uses uses_;
  analysis::FactTable facts_;
  std::vector<bool> may_wrap_;
  std::vector<bool> is_hash_;
  std::vector<bool> visited_;
  ir::Values pending_;
  std::set<std::pair<uint32_t, size_t>> wide_operands_;  ///< By operation and position.
};

}  // namespace

void widen_indices(ir::Function& function, bool has_any_grid) {
  const ir::Function model = function.clone();
  ir::walk(model.body(), [&](Op& op) {
    if (has_any_grid && (op.kind == OpKind::ProgramId || op.kind == OpKind::NumPrograms)) op.attributes.axis = 0;
  });
  Widener(function, model).run();
}

}  // namespace tilec::passes
