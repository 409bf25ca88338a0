#include <algorithm>
#include <unordered_set>

#include "passes/passes.h"
#include "support/bits.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using Ops = std::vector<Op*>;

/// For each thread. A smaller load may give the others their addresses, and a larger batch would spill.
constexpr int64_t kLeastOfLoad = 8;
constexpr int64_t kLeastOfBatch = 64;
constexpr int64_t kMostOfBatch = 448;
/// For all threads: three quarters of a multiprocessor's registers.
constexpr int64_t kMostOfBlock = int64_t{192} * 1024;

/// Whether loads may change places with it.
bool is_passable(const Op* op) {
  return op->kind == OpKind::Load ? !op->attributes.is_volatile : op->is(ir::Pure) && op->regions.empty();
}

/// In registers, where an element that is not part of a vector takes a whole one.
int64_t bytes_held(const ir::Function& function, const analysis::FactTable& facts, const Op& load) {
  const ir::Type& type = function.type(load.result());
  const analysis::Facts& pointers = facts.with_hints()[load.operands[0]];
  const std::vector<uint32_t> run = pointers.contiguous_run(type.bytes());
  const bool has_vectors = !run.empty() && pointers.keeping(run[0]).alignment > log2_of(type.bytes());
  return type.size() * (has_vectors ? type.bytes() : std::max(type.bytes(), 4));
}

/// Moves the loads, and what they need, ahead of the rest.
void bring_forward(Ops::iterator first, Ops::iterator last, const std::unordered_set<const Op*>& waiting) {
  std::unordered_set<uint32_t> needed;
  std::unordered_set<const Op*> early;
  for (auto at = last; at != first;) {
    const Op* op = *--at;
    const bool is_needed = std::ranges::any_of(op->results, [&](ir::Value value) { return needed.contains(value.id); });
    if (waiting.contains(op) || (op->kind != OpKind::Load && !is_needed)) continue;
    early.insert(op);
    for (const ir::Value operand : op->operands) needed.insert(operand.id);
  }
  std::stable_partition(first, last, [&](const Op* op) { return early.contains(op); });
}

/// By value: whether it may differ between programs. All do in a kernel that is meant to be one program.
std::vector<bool> own_values(const ir::Function& function) {
  std::vector<bool> is_own(function.value_count(), true);
  bool has_ids = false;
  ir::walk(function.body(), [&](const Op& op) { has_ids |= op.kind == OpKind::ProgramId; });
  if (!has_ids) return is_own;
  for (const ir::Value parameter : function.body().arguments) is_own[parameter.id] = false;
  ir::walk(function.body(), [&](const Op& op) {
    const bool differs = op.kind == OpKind::ProgramId || !op.regions.empty() ||
                         std::ranges::any_of(op.operands, [&](ir::Value value) { return is_own[value.id]; });
    for (const ir::Value result : op.results) is_own[result.id] = differs;
  });
  return is_own;
}

class Batcher {
 public:
  Batcher(const ir::Function& function, int threads)
      : function_(function), threads_(threads), facts_(function), is_own_(own_values(function)) {}

  void visit(ir::Block& block) const {
    for (auto first = block.ops.begin(); first != block.ops.end();) {
      const auto last = std::find_if_not(first, block.ops.end(), is_passable);
      batch(first, last);
      first = last == block.ops.end() ? last : last + 1;
    }
    for (Op* op : block.ops) {
      for (ir::Block& region : op->regions) visit(region);
    }
  }

 private:
  void batch(Ops::iterator first, Ops::iterator last) const {
    std::unordered_set<uint32_t> loaded;
    std::unordered_set<const Op*> waiting;
    Op* final = nullptr;
    int64_t total = 0;
    int64_t held = 0;
    bool may_miss = false;  // What every program reads, such as a norm's weights, is in the cache.
    for (auto at = first; at != last; ++at) {
      Op* op = *at;
      const ir::Type& type = function_.type(op->results[0]);
      const int64_t bytes = type.size() * type.bytes();
      if (std::ranges::any_of(op->operands, [&](ir::Value value) { return loaded.contains(value.id); })) {
        waiting.insert(op);
      } else if (op->kind == OpKind::Load && bytes >= kLeastOfLoad * threads_) {
        final = op;
        total += bytes;
        held += bytes_held(function_, facts_, *op);
        may_miss |= is_own_[op->operands[0].id];
      } else {
        continue;
      }
      for (const ir::Value result : op->results) loaded.insert(result.id);
    }
    if (!may_miss || total < kLeastOfBatch * threads_ || held > std::min(kMostOfBatch * threads_, kMostOfBlock)) return;
    bring_forward(first, last, waiting);
    final->attributes.ends_batch = true;
  }

  const ir::Function& function_;
  int64_t threads_;
  analysis::FactTable facts_;
  std::vector<bool> is_own_;
};

}  // namespace

void batch_loads(ir::Function& function, int threads) {
  bool has_dot = false;
  ir::walk(function.body(), [&](const Op& op) { has_dot |= op.kind == OpKind::Dot; });
  if (!has_dot) Batcher(function, threads).visit(function.body());
}

}  // namespace tilec::passes
