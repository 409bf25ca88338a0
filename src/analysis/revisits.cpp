#include "analysis/revisits.h"

#include <algorithm>

#include "analysis/index_map.h"
#include "support/bits.h"

namespace tilec::analysis {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

/// Finds log2 of what divides the change in a value between any two iterations of a loop.
class Drift {
 public:
  Drift(const ir::Function& function, const Uses& uses, const FactTable& facts, const Op& loop)
      : function_(function), uses_(uses), facts_(facts), loop_(loop) {}

  int of(Value value, int depth = 12) const {
    if (!uses_.is_inside(value, loop_)) return Facts::kMaxAlignment;
    const int known = alignment(value);
    const Op* op = function_.definition(value);
    if (op == nullptr) return std::max(known, uses_.parent(value) == &loop_ ? of_argument(value) : 0);
    if (depth == 0 || function_.type(value).bits() < 32) return known;
    const auto in = [&](size_t index) { return of(op->operands[index], depth - 1); };
    if (op->kind == OpKind::Arange || op->kind == OpKind::Constant) return Facts::kMaxAlignment;
    if (only_moves_elements(op->kind) || op->kind == OpKind::Hint || op->kind == OpKind::ExtS) return in(0);
    if (op->kind == OpKind::Add || op->kind == OpKind::Sub || op->kind == OpKind::AddPtr)
      return std::min(in(0), in(1) + unit_of(*op));
    if (op->kind != OpKind::Mul) return known;
    return std::min(in(0) + alignment(op->operands[1]), in(1) + alignment(op->operands[0]));
  }

 private:
  int alignment(Value value) const { return facts_[value].element_alignment(); }
  int unit_of(const Op& sum) const {
    return sum.kind == OpKind::AddPtr ? log2_of(ir::byte_width(function_.type(sum.result()).scalar)) : 0;
  }

  /// An index or a carried value changes by its steps.
  int of_argument(Value argument) const {
    if (loop_.kind == OpKind::For && argument == loop_.regions[0].arguments[0]) return alignment(loop_.operands[2]);
    int least = Facts::kMaxAlignment;
    for (Value value = sources_of(function_, uses_, argument)[1]; value != argument;) {
      const Op* step = function_.definition(value);
      if (step == nullptr || (step->kind != OpKind::Add && step->kind != OpKind::Sub && step->kind != OpKind::AddPtr))
        return 0;
      least = std::min(least, alignment(step->operands[1]) + unit_of(*step));
      value = step->operands[0];
    }
    return least;
  }

  const ir::Function& function_;
  const Uses& uses_;
  const FactTable& facts_;
  const Op& loop_;
};

}  // namespace

bool keeps_places(const ir::Function& function, const Uses& uses, const FactTable& facts, Value pointers,
                  const Op& loop) {
  if (!uses.is_inside(pointers, loop)) return true;
  const Facts& pattern = facts[pointers];
  int64_t reach = 0;
  for (const uint32_t bit : bits_of(static_cast<uint32_t>(function.type(pointers).size() - 1))) {
    const int64_t stride = pattern.stride[std::countr_zero(bit)];
    if ((pattern.known & bit) == 0 || stride < 0 || stride >> 30 != 0) return false;
    reach += stride;
  }
  return reach >> std::min(Drift(function, uses, facts, loop).of(pointers), 32) == 0;
}

}  // namespace tilec::analysis
