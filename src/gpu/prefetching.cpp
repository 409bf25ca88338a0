#include "gpu/prefetching.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "gpu/schedule/plan.h"
#include "passes/passes.h"

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;

/// For the prefetched tiles and the carried ones together.
constexpr int kBytesPerThread = 160;

/// Whether `value` is part of an address or a mask, which a ring's producer may need.
bool feeds_load(const analysis::Uses& uses, ir::Value value) {
  std::unordered_set<const Op*> seen;
  for (ir::Values pending = {value}; !pending.empty();) {
    value = pending.back();
    pending.pop_back();
    for (const auto [user, index] : uses.of(value)) {
      if (user->kind == OpKind::Load || user->kind == OpKind::ViewLoad) return true;
      if (user->is(ir::Pure) && seen.insert(user).second)
        pending.insert(pending.end(), user->results.begin(), user->results.end());
    }
  }
  return false;
}

class Chooser {
 public:
  Chooser(const ir::Function& function, const Options& options)
      : function_(function), options_(options), uses_(function), threads_(32 * options.num_warps) {}

  bool wants(const Op& loop, const Op& load) {
    if (loop.attributes.num_stages != 0 || options_.num_stages < 2) return false;
    const int bytes = bytes_of(function_.type(load.result()));
    if (holds(loop, OpKind::Dot))
      return bytes <= 8 * threads_ && is_beside_copy_engine(loop, load) && !fills_registers(loop);
    return hides_latency(loop) && (taken_[&loop] += bytes) + carried_bytes(loop) <= kBytesPerThread * threads_;
  }

 private:
  /// In the ring it would be a cp.async, which makes the warps meet at a barrier.
  bool is_beside_copy_engine(const Op& loop, const Op& load) const {
    const auto suits = [&](const Op* op) {
      return op->kind == OpKind::ViewLoad ||
             (op->kind == OpKind::Load && suits_copy_engine(function_, uses_, *op, options_));
    };
    return has_copy_engine(options_) && std::ranges::any_of(loop.regions[0].ops, suits) &&
           !feeds_dot(uses_, load.result()) && !feeds_load(uses_, load.result());
  }

  /// A prefetched value that is spilt at once makes the loop wait for its load.
  bool fills_registers(const Op& loop) const {
    constexpr int kOfThread = 1024;
    int bytes = 2 * carried_bytes(loop);
    for (const Op* op : loop.regions[0].ops) {
      if (op->kind == OpKind::Dot && function_.constant_bits(op->operands[2]))
        bytes += bytes_of(function_.type(op->result()));
    }
    return bytes >= kOfThread * threads_;
  }

  /// The assembler overlaps iterations itself, unless a store or an exchange between threads is in the way. A loop
  /// that steps along a row by blocks is short and has many programs beside it, so it needs its registers more.
  bool hides_latency(const Op& loop) const {
    const auto is_in_the_way = [](const Op* op) {
      return op->kind == OpKind::Reduce || op->kind == OpKind::Scan || op->is(ir::WritesGlobal);
    };
    return function_.constant_int(loop.operands[2]).value_or(1) < 16 &&
           std::ranges::any_of(loop.regions[0].ops, is_in_the_way);
  }

  int carried_bytes(const Op& loop) const {
    int bytes = 0;
    for (const ir::Value result : loop.results) bytes += bytes_of(function_.type(result));
    return bytes / 2;
  }

  const ir::Function& function_;
  const Options& options_;
  analysis::Uses uses_;
  int threads_;
  std::unordered_map<const Op*, int> taken_;
};

}  // namespace

bool prefetch_into_registers(ir::Function& function, const Options& options, std::vector<Remark>& remarks) {
  if (function.is_thread_level()) return false;
  Chooser chooser(function, options);
  const size_t before = remarks.size();
  passes::prefetch_loads(function, [&](const Op& loop, const Op& load) {
    if (!chooser.wants(loop, load)) return false;
    remarks.push_back(
        {function.location(load.location).source, "pipeline", "loaded one iteration ahead, into registers"});
    return true;
  });
  return remarks.size() > before;
}

}  // namespace tilec::gpu
