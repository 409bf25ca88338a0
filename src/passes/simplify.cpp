#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "analysis/index_map.h"
#include "analysis/uses.h"
#include "passes/fold.h"
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "support/bits.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

/// Hashes and compares pure operations by what they compute.
struct SameComputation {
  const ir::Function* function;

  size_t operator()(const Op* op) const {
    size_t hash = static_cast<size_t>(op->kind) + 131 * op->attributes.bits + 31 * function->type(op->result()).size();
    for (const Value operand : op->operands) hash = hash * 1000003 + operand.id;
    return hash;
  }
  bool operator()(const Op* a, const Op* b) const {
    return a->kind == b->kind && a->operands == b->operands && a->attributes == b->attributes &&
           function->type(a->result()) == function->type(b->result());
  }
};

class Simplifier {
 public:
  explicit Simplifier(ir::Function& function)
      : function_(function), available_(64, SameComputation{&function}, SameComputation{&function}) {}

  void simplify_block(ir::Block& block) {
    const size_t computed = computed_.size();
    const size_t hinted = hinted_.size();
    for (Op* op : std::exchange(block.ops, {})) place(*op, block);
    for (; computed_.size() > computed; computed_.pop_back()) available_.erase(computed_.back());
    for (; hinted_.size() > hinted; hinted_.pop_back()) replacements_.erase(hinted_.back().id);
  }

 private:
  Value resolve(Value value) const {
    for (auto found = replacements_.find(value.id); found != replacements_.end();
         found = replacements_.find(value.id)) {
      value = found->second;
    }
    return value;
  }
  void replace(Value from, Value to) { replacements_[from.id] = to; }

  void place(Op& op, ir::Block& block) {
    for (Value& operand : op.operands) operand = resolve(operand);
    if (op.kind == OpKind::If && function_.constant_bits(op.operands[0])) return inline_branch(op, block);
    if (op.kind == OpKind::For && constant_trip_count(function_, op).value_or(2) < 2)
      return inline_short_loop(op, block);
    if (op.kind == OpKind::For || op.kind == OpKind::While) bypass_unchanging_values(op);
    if (op.kind == OpKind::For) merge_second_index(op);
    for (ir::Block& region : op.regions) simplify_block(region);
    drop_idle_operands(op);
    if (op.is(ir::Pure) && op.regions.empty() && !keep_pure(op, block)) return;
    block.ops.push_back(&op);
  }

  void inline_region(const Op& op, const ir::Block& region, ir::Block& block) {
    for (size_t i = 0; i + 1 < region.ops.size(); ++i) place(*region.ops[i], block);
    for (size_t i = 0; i < op.results.size(); ++i) replace(op.results[i], region.yielded()[i]);
  }

  void inline_branch(const Op& op, ir::Block& block) {
    inline_region(op, op.regions[*function_.constant_bits(op.operands[0]) != 0 ? 0 : 1], block);
  }

  void inline_short_loop(const Op& op, ir::Block& block) {
    const ir::Block& body = op.regions[0];
    const bool runs = constant_trip_count(function_, op) == 1;
    replace(body.arguments[0], op.operands[0]);
    for (size_t i = 0; i < op.results.size(); ++i)
      replace(runs ? body.arguments[i + 1] : op.results[i], op.operands[i + 3]);
    if (runs) inline_region(op, body, block);
  }

  void bypass_unchanging_values(const Op& loop) {
    for (size_t i = 0; i < loop.results.size(); ++i) {
      const analysis::Carried values = analysis::carried(loop, i);
      if (values.sources[1] != values.arguments.back() && resolve(values.sources[1]) != values.sources[0]) continue;
      replace(values.result, values.sources[0]);
      for (const Value argument : values.arguments) replace(argument, values.sources[0]);
    }
  }

  /// Persistent kernels often count their tiles again for the store, from one step before the start.
  void merge_second_index(const Op& loop) const {
    const auto is_step = [&](Value value) {
      const std::optional<uint64_t> bits = function_.constant_bits(value);
      return resolve(value) == loop.operands[2] || (bits && bits == function_.constant_bits(loop.operands[2]));
    };
    for (size_t i = 0; i < loop.results.size(); ++i) {
      const analysis::Carried values = analysis::carried(loop, i);
      const Op* initial = function_.defined_by(values.sources[0], OpKind::Sub);
      Op* next = function_.defined_by(values.sources[1], OpKind::Add);
      if (initial == nullptr || next == nullptr || initial->operands[0] != loop.operands[0] ||
          next->operands[0] != values.arguments[0] || !is_step(initial->operands[1]) || !is_step(next->operands[1]))
        continue;
      next->kind = OpKind::Bitcast;
      next->operands = {loop.regions[0].arguments[0]};
      next->attributes = {};
    }
  }

  /// A mask that is always true, and an `other` of zero.
  void drop_idle_operands(Op& op) const {
    const auto is_constant = [&](size_t index, uint64_t bits) {
      return index < op.operands.size() && function_.constant_bits(op.operands[index]) == bits;
    };
    if (op.kind == OpKind::Load && is_constant(2, 0)) op.operands.resize(2);
    if (op.kind == OpKind::Load && is_constant(1, 1)) op.operands.resize(1);
    if ((op.kind == OpKind::Store || op.kind == OpKind::Atomic) && is_constant(2, 1)) op.operands.resize(2);
  }

  /// Simplifies a pure operation, and says whether it is still needed.
  bool keep_pure(Op& op, ir::Block& block) {
    if (op.is(ir::Commutative) && function_.constant_bits(op.operands[0])) std::swap(op.operands[0], op.operands[1]);
    merge_shape_changes(op);
    if (const Value same = fold_identity(function_, op)) {
      replace(op.result(), same);
      return false;
    }
    if (const std::optional<uint64_t> bits = fold_constant(function_, op)) {
      op.kind = OpKind::Constant;
      op.operands.clear();
      op.attributes = {.bits = *bits & low_bits(function_.type(op.result()).bits())};
    }
    compute_uniform_once(op, block);
    if (const auto [earlier, is_new] = available_.insert(&op); !is_new) {
      for (size_t i = 0; i < op.results.size(); ++i) replace(op.results[i], (*earlier)->results[i]);
      return false;
    }
    computed_.push_back(&op);
    if (op.kind == OpKind::Hint && !function_.type(op.result()).is_tile()) {
      replace(op.operands[0], op.result());
      hinted_.push_back(op.operands[0]);
    }
    return true;
  }

  void merge_shape_changes(Op& op) const {
    if (!analysis::only_moves_elements(op.kind)) return;
    const Op* inner = function_.definition(op.operands[0]);
    if (inner == nullptr) return;
    if (inner->kind == OpKind::Broadcast && !function_.type(inner->operands[0]).is_tile()) {
      op.kind = OpKind::Broadcast;
      op.attributes = {};
    }
    if (op.kind == inner->kind && op.kind != OpKind::Trans) op.operands = inner->operands;
  }

  void compute_uniform_once(Op& op, ir::Block& block) {
    const auto uniform = [&](Value operand) { return is_uniform(function_, operand); };
    const ir::Type& type = function_.type(op.result());
    if (!op.is(ir::Elementwise) || op.kind == OpKind::Hint || !type.is_tile() ||
        !std::ranges::all_of(op.operands, uniform))
      return;
    ir::Block scalars;
    ir::Builder builder(function_, scalars);
    builder.set_location(op.location);
    for (Value& operand : op.operands) operand = uniform_scalar(builder, operand);
    const Value scalar = builder.value(op.kind, op.operands, type.element(), std::exchange(op.attributes, {}));
    for (Op* made : scalars.ops) place(*made, block);
    op.kind = OpKind::Broadcast;
    op.operands = {resolve(scalar)};
  }

  ir::Function& function_;
  std::unordered_map<uint32_t, Value> replacements_;
  std::unordered_set<const Op*, SameComputation, SameComputation> available_;
  std::vector<const Op*> computed_;  ///< The members of `available_`, innermost block last.
  ir::Values hinted_;                ///< Values replaced by their hints, which holds only in the hint's block.
};

}  // namespace

void simplify(ir::Function& function) { Simplifier(function).simplify_block(function.body()); }

}  // namespace tilec::passes
