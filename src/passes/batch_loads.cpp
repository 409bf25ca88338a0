#include <algorithm>
#include <unordered_set>

#include "passes/passes.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using Ops = std::vector<Op*>;

/// For each thread. A smaller load may give the others their addresses, and a larger batch would spill.
constexpr int64_t kLeastOfLoad = 8;
constexpr int64_t kLeastOfBatch = 64;
constexpr int64_t kMostOfBatch = 448;

/// Whether loads may change places with it.
bool is_passable(const Op* op) {
  return op->kind == OpKind::Load ? !op->attributes.is_volatile : op->is(ir::Pure) && op->regions.empty();
}

void batch(const ir::Function& function, Ops::iterator first, Ops::iterator last, int64_t threads) {
  std::unordered_set<uint32_t> loaded;
  std::unordered_set<const Op*> waiting;
  Op* final = nullptr;
  int64_t total = 0;
  for (auto at = first; at != last; ++at) {
    Op* op = *at;
    const ir::Type& type = function.type(op->results[0]);
    const int64_t bytes = type.size() * type.bytes();
    if (std::ranges::any_of(op->operands, [&](ir::Value value) { return loaded.contains(value.id); })) {
      waiting.insert(op);
    } else if (op->kind == OpKind::Load && bytes >= kLeastOfLoad * threads) {
      final = op;
      total += bytes;
    } else {
      continue;
    }
    for (const ir::Value result : op->results) loaded.insert(result.id);
  }
  if (total < kLeastOfBatch * threads || total > kMostOfBatch * threads) return;
  std::stable_partition(first, last, [&](const Op* op) { return !waiting.contains(op); });
  final->attributes.ends_batch = true;
}

void visit(const ir::Function& function, ir::Block& block, int64_t threads) {
  for (auto first = block.ops.begin(); first != block.ops.end();) {
    const auto last = std::find_if_not(first, block.ops.end(), is_passable);
    batch(function, first, last, threads);
    first = last == block.ops.end() ? last : last + 1;
  }
  for (Op* op : block.ops) {
    for (ir::Block& region : op->regions) visit(function, region, threads);
  }
}

}  // namespace

void batch_loads(ir::Function& function, int threads) {
  bool has_dot = false;
  ir::walk(function.body(), [&](const Op& op) { has_dot |= op.kind == OpKind::Dot; });
  if (!has_dot) visit(function, function.body(), threads);
}

}  // namespace tilec::passes
