#include <algorithm>

#include "analysis/uses.h"
#include "passes/passes.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

class Liveness {
 public:
  explicit Liveness(const ir::Function& function)
      : function_(function), uses_(function), live_values_(function.value_count()), live_ops_(function.op_count()) {
    ir::walk(function.body(), [&](const Op& op) {
      if (op.regions.empty() && (ir::effects_of(op) & (ir::WritesGlobal | ir::Observable)) != 0) mark(&op);
    });
    while (!pending_.empty()) {
      const Value value = pending_.back();
      pending_.pop_back();
      const Op* definition = function_.definition(value);
      mark(definition != nullptr ? definition : uses_.parent(value));
      for (const Value source : analysis::sources_of(function_, uses_, value)) mark(source);
    }
  }

  void sweep(ir::Block& block) const {
    std::erase_if(block.ops, [&](const Op* op) { return op->kind != OpKind::Yield && !live_ops_[op->id]; });
    for (Op* op : block.ops) {
      for (size_t i = op->results.size(); op->is(ir::Structured) && i-- > 0;) {
        if (!is_live(analysis::carried(*op, i))) remove_carried(*op, i);
      }
      for (ir::Block& region : op->regions) sweep(region);
    }
  }

 private:
  void mark(Value value) {
    if (!live_values_[value.id]) pending_.push_back(value);
    live_values_[value.id] = true;
  }

  /// Marks what an operation needs in order to run at all, and the operations around it.
  void mark(const Op* op) {
    for (; op != nullptr && !live_ops_[op->id]; op = uses_.parent(*op)) {
      live_ops_[op->id] = true;
      size_t needed = op->operands.size();
      if (op->kind == OpKind::For) needed = 3;
      if (op->kind == OpKind::While) needed = 0;
      for (size_t i = 0; i < needed; ++i) mark(op->operands[i]);
      if (op->regions.empty() || op->kind == OpKind::For || op->kind == OpKind::If) continue;
      for (const Value yielded : op->regions[0].yielded()) mark(yielded);
    }
  }

  bool is_live(const analysis::Carried& values) const {
    return live_values_[values.result.id] ||
           std::ranges::any_of(values.arguments, [&](Value v) { return live_values_[v.id]; });
  }

  static void remove_carried(Op& op, size_t index) {
    // Carried values come last in every list that holds them.
    const auto from_end = static_cast<ptrdiff_t>(op.results.size() - index);
    const auto erase = [&](ir::Values& values) { values.erase(values.end() - from_end); };
    erase(op.results);
    erase(op.regions.back().yielded());
    if (op.kind == OpKind::If) return erase(op.regions[0].yielded());
    erase(op.operands);
    for (ir::Block& region : op.regions) erase(region.arguments);
  }

  const ir::Function& function_;
  analysis::Uses uses_;
  std::vector<bool> live_values_;
  std::vector<bool> live_ops_;
  ir::Values pending_;
};

}  // namespace

void remove_dead_code(ir::Function& function) { Liveness(function).sweep(function.body()); }

}  // namespace tilec::passes
