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

/// Judges a function's accesses, so that two forms of it can be compared.
class Accesses {
 public:
  Accesses(const ir::Function& function, const analysis::FactTable& facts, const analysis::Uses& uses,
           const Options& options)
      : function_(function), facts_(facts), uses_(uses), options_(options) {}

  /// Whether it goes to the copy engine, and else how wide its vectors are.
  std::pair<bool, size_t> speed_of(const Op& op) const {
    if (op.kind != OpKind::Load && op.kind != OpKind::Store && op.kind != OpKind::Atomic) return {};
    const bool has_engine = op.kind == OpKind::Load && has_copy_engine(options_) && uses_.parent(op) != nullptr &&
                            suits_copy_engine(function_, uses_, op, options_) &&
                            std::holds_alternative<TensorCopy>(plan_tensor_copy(function_, facts_, op, options_));
    const bool is_shared_out = function_.type(op.operands[0]).size() > int64_t{32} * options_.num_warps;
    return {has_engine, is_shared_out ? GlobalAccess::best(function_, facts_, op, options_).vector_bits().size() : 0};
  }

 private:
  const ir::Function& function_;
  const analysis::FactTable& facts_;
  const analysis::Uses& uses_;
  const Options& options_;
};

/// For each load of a tile in a loop, in order.
std::vector<std::pair<bool, size_t>> speeds_in_loops(const ir::Function& function, const Options& options) {
  const analysis::Uses uses(function);
  const analysis::FactTable facts(function);
  std::vector<std::pair<bool, size_t>> speeds;
  ir::walk(function.body(), [&](const Op& op) {
    if (op.kind == OpKind::Load && uses.parent(op) != nullptr)
      speeds.push_back(Accesses(function, facts, uses, options).speed_of(op));
  });
  return speeds;
}

std::vector<Shortcut> edges_of(const ir::Function& function) {
  std::vector<Shortcut> edges = analysis::find_shortcuts(function);
  std::erase_if(edges, [](const Shortcut& one) { return one.kind != Shortcut::Kind::Inside; });
  return edges;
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
    const Accesses before(function_, facts_, uses_, options_);
    const analysis::FactTable facts(trial);
    const Accesses after(trial, facts, uses_, options_);
    bool gains = false;
    ir::walk(block, [&](const Op& op) { gains |= after.speed_of(op) > before.speed_of(op); });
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

bool mask_edges(ir::Function& function, const Options& options, std::vector<Remark>& remarks) {
  const size_t before = remarks.size();
  for (size_t i = has_copy_engine(options) ? edges_of(function).size() : 0; i-- > 0;) {
    ir::Function trial = function.clone();
    const Shortcut edge = edges_of(trial)[i];
    if (!passes::mask_instead_of_edge(trial, edge)) continue;
    const auto old_speeds = speeds_in_loops(function, options);
    const auto new_speeds = speeds_in_loops(trial, options);
    if (new_speeds == old_speeds || !std::ranges::equal(new_speeds, old_speeds, std::greater_equal())) continue;
    remarks.push_back({trial.location(edge.op->location).source, "fast-path",
                       "nothing is stored for the indices past this edge, so their loads are masked instead"});
    function = std::move(trial);
  }
  return remarks.size() > before;
}

bool add_fast_paths(ir::Function& function, const Options& options, std::vector<Remark>& remarks) {
  std::vector<Shortcut> shortcuts = analysis::find_shortcuts(function);
  if (shortcuts.empty()) return false;
  FastPaths paths(function, options, std::move(shortcuts));
  paths.visit(function.body(), remarks);
  return paths.has_changed();
}

}  // namespace tilec::gpu
