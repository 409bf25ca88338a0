#include "gpu/schedule/errand.h"

#include <algorithm>

namespace tilec::gpu {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

class Slice {
 public:
  explicit Slice(const Plan& plan) : plan_(plan) {}

  /// Adds what `op` takes, and the control flow that leads to it.
  void reach(const Op& op) {
    is_possible_ &= !op.attributes.is_volatile;
    pending_.insert(pending_.end(), op.operands.begin(),
                    op.kind == OpKind::For ? op.operands.begin() + 3 : op.operands.end());
    if (const Op* parent = plan_.uses.parent(op)) run(*parent);
  }

  void run(const Op& op) {
    if (!errand_.ops.insert(&op).second) return;
    is_possible_ &= (op.is(ir::Pure) && op.regions.empty() && op.kind != OpKind::Libdevice) ||
                    op.kind == OpKind::Load || op.kind == OpKind::If || op.kind == OpKind::For ||
                    op.kind == OpKind::Exit;
    reach(op);
  }

  std::optional<Errand> complete() {
    while (is_possible_ && !pending_.empty()) {
      const Value value = pending_.back();
      pending_.pop_back();
      if (errand_.values.insert(value.id).second) include(value);
    }
    return is_possible_ ? std::optional(std::move(errand_)) : std::nullopt;
  }

 private:
  void include(Value value) {
    is_possible_ &= !plan_.function.type(value).is_tile() || plan_.residence[value.id] == Residence::Recomputed;
    const Op* op = plan_.function.definition(value);
    if (op == nullptr) op = plan_.uses.parent(value);
    if (op == nullptr) return;
    run(*op);
    for (size_t i = 0; op->is(ir::Structured) && i < op->results.size(); ++i) {
      const analysis::Carried carried = analysis::carried(*op, i);
      if (carried.result != value && std::ranges::count(carried.arguments, value) == 0) continue;
      pending_.push_back(carried.result);
      pending_.insert(pending_.end(), carried.sources.begin(), carried.sources.end());
    }
  }

  const Plan& plan_;
  Errand errand_;
  ir::Values pending_;
  bool is_possible_ = true;
};

}  // namespace

std::optional<Errand> errand_to(const Plan& plan, const std::vector<const Op*>& goals) {
  Slice slice(plan);
  for (const Op* goal : goals) goal->kind == OpKind::Exit ? slice.run(*goal) : slice.reach(*goal);
  return slice.complete();
}

}  // namespace tilec::gpu
