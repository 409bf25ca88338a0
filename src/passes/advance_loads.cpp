#include <algorithm>
#include <array>
#include <unordered_set>

#include "analysis/aliasing.h"
#include "analysis/index_map.h"
#include "passes/passes.h"

namespace tilec::passes {
namespace {

using ir::Op;
using ir::OpKind;
using Ops = std::vector<Op*>;

/// What may end the program, or waits for another launch, may be what makes a later load safe.
bool guards_loads(const Op* op) {
  return std::ranges::any_of(std::array{OpKind::Exit, OpKind::Assert, OpKind::AwaitLaunch},
                             [&](OpKind kind) { return op->kind == kind || holds(*op, kind); });
}

class LoadAdvancer {
 public:
  LoadAdvancer(const ir::Function& function, int64_t most_bytes, int64_t total_bytes)
      : function_(function), aliasing_(function), most_bytes_(most_bytes), total_bytes_(total_bytes) {}

  void visit(ir::Block& block) {
    for (auto first = block.ops.begin(); first != block.ops.end();) {
      const auto last = std::find_if(first, block.ops.end(), guards_loads);
      advance(block, first, last);
      first = last == block.ops.end() ? last : last + 1;
    }
    for (Op* op : block.ops) {
      for (ir::Block& region : op->regions) visit(region);
    }
  }

 private:
  /// Index arithmetic, which takes no registers until it is used.
  static bool is_cheap(const Op& op) {
    const bool is_simple = op.is(ir::Elementwise) || op.operands.empty() || analysis::only_moves_elements(op.kind);
    return is_simple && op.is(ir::Pure) && !op.is(ir::Costly);
  }

  void advance(const ir::Block& block, Ops::iterator first, Ops::iterator last) const {
    const auto dot = std::find_if(first, last, [](const Op* op) { return op->kind == OpKind::Dot; });
    if (dot == last) return;
    std::unordered_set<uint32_t> stuck;
    std::unordered_set<const Op*> moving;
    int64_t budget = total_bytes_;
    for (auto at = first; at != last; ++at) {
      const Op& op = **at;
      const bool is_ready =
          std::ranges::none_of(op.operands, [&](ir::Value value) { return stuck.contains(value.id); });
      if (is_ready && is_cheap(op)) continue;
      if (is_ready && op.kind == OpKind::Load && !aliasing_.has_barrier(block) &&
          !aliasing_.conflicts_within(op, block)) {
        const ir::Type& type = function_.type(op.result());
        if (!type.is_tile()) continue;  // It moves if an address needs it.
        if (const int64_t bytes = type.size() * type.bytes(); at > dot && bytes <= std::min(most_bytes_, budget)) {
          moving.insert(&op);
          budget -= bytes;
        }
      }
      for (const ir::Value result : op.results) stuck.insert(result.id);
    }
    if (budget == total_bytes_) return;
    for (auto at = last; at != first;) {
      if (!moving.contains(*--at)) continue;
      for (const ir::Value operand : (*at)->operands) moving.insert(function_.definition(operand));
    }
    std::stable_partition(first, last, [&](const Op* op) { return moving.contains(op); });
  }

  const ir::Function& function_;
  analysis::Aliasing aliasing_;
  int64_t most_bytes_;
  int64_t total_bytes_;
};

}  // namespace

void advance_loads(ir::Function& function, int64_t most_bytes, int64_t total_bytes) {
  LoadAdvancer(function, most_bytes, total_bytes).visit(function.body());
}

}  // namespace tilec::passes
