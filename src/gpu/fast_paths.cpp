#include "gpu/fast_paths.h"

#include <algorithm>

#include "gpu/schedule/plan.h"
#include "passes/passes.h"

namespace tilec::gpu {
namespace {

using analysis::Shortcut;
using ir::Op;
using ir::OpKind;

/// Whether the loads of this loop run ahead, which they cannot from under a branch.
bool has_ring(const Op& op) {
  const auto is_dot = [](const Op* inner) { return inner->kind == OpKind::Dot; };
  return op.kind == OpKind::For && (op.attributes.num_stages > 1 || std::ranges::any_of(op.regions[0].ops, is_dot));
}

class FastPaths {
 public:
  FastPaths(ir::Function& function, const Options& options, std::vector<Shortcut> shortcuts)
      : function_(function), options_(options), uses_(function), facts_(function), shortcuts_(std::move(shortcuts)) {
    std::erase_if(shortcuts_, [&](const Shortcut& shortcut) {
      if (shortcut.kind == Shortcut::Kind::Unsigned) return facts_[shortcut.index].range.is_non_negative();
      return !has_copy_engine(options);
    });
  }

  /// Only the outermost block that gains is copied, so the code at most doubles.
  void visit(ir::Block& block, std::vector<Remark>& remarks) {
    std::vector<Shortcut> own;
    std::ranges::copy_if(shortcuts_, std::back_inserter(own),
                         [&](const Shortcut& shortcut) { return std::ranges::count(block.ops, shortcut.op) != 0; });
    if (!own.empty() && passes::branch_on_shortcuts(function_, facts_, block, own,
                                                    [&](const auto& tested) { return pays(block, tested); })) {
      remarks.push_back({function_.location(own.front().op->location).source, "fast-path",
                         "the code from here on has a second path, for indices that stay in range"});
      has_changed_ = true;
      return;
    }
    for (Op* op : block.ops) {
      if (!op->is(ir::Structured) || has_ring(*op)) continue;
      for (ir::Block& region : op->regions) visit(region, remarks);
    }
  }

  bool has_changed() const { return has_changed_; }

 private:
  bool pays(const ir::Block& block, const std::vector<Shortcut>& shortcuts) const {
    ir::Function trial = function_.clone();
    for (const Shortcut& shortcut : shortcuts) shortcut.take(*trial.definition(shortcut.op->result()));
    const analysis::FactTable facts(trial);
    bool gains = false;
    ir::walk(block, [&](const Op& op) {
      if (op.kind != OpKind::Load && op.kind != OpKind::Store && op.kind != OpKind::Atomic) return;
      const auto width = [&](const ir::Function& in, const analysis::FactTable& known) {
        return GlobalAccess::best(in, known, op, options_).vector_bits().size();
      };
      const auto has_engine = [&](const ir::Function& in, const analysis::FactTable& known) {
        return std::holds_alternative<TensorCopy>(plan_tensor_copy(in, known, op, options_));
      };
      const bool is_shared_out = function_.type(op.operands[0]).size() > int64_t{32} * options_.num_warps;
      gains |= is_shared_out && width(trial, facts) > width(function_, facts_);
      gains |= op.kind == OpKind::Load && has_copy_engine(options_) && uses_.parent(op) != nullptr &&
               suits_copy_engine(function_, uses_, op, options_) && has_engine(trial, facts) &&
               !has_engine(function_, facts_);
    });
    return gains;
  }

  ir::Function& function_;
  const Options& options_;
  analysis::Uses uses_;
  analysis::FactTable facts_;
  std::vector<Shortcut> shortcuts_;
  bool has_changed_ = false;
};

}  // namespace

bool add_fast_paths(ir::Function& function, const Options& options, std::vector<Remark>& remarks) {
  std::vector<Shortcut> shortcuts = analysis::find_shortcuts(function);
  if (shortcuts.empty()) return false;
  FastPaths paths(function, options, std::move(shortcuts));
  paths.visit(function.body(), remarks);
  return paths.has_changed();
}

}  // namespace tilec::gpu
