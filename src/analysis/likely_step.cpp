#include "analysis/likely_step.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/index_map.h"

namespace tilec::analysis {
namespace {

using ir::OpKind;
using ir::Value;

/// For a factor or divisor that is only known at run time, in units of what is known to divide it. Launches specialise
/// on 1, so it is more.
constexpr double kTypicalFactor = 12;
/// For indices that come from memory or from a scan, which are often in order.
constexpr double kTypicalStep = 1;
constexpr int kDeepest = 64;

class Guesser {
 public:
  Guesser(const ir::Function& function, const FactTable& facts) : function_(function), facts_(facts) {}

  double step(Value value, uint32_t bit, int depth) {
    if (bit == 0) return 0;
    if ((facts_[value].known & bit) != 0)
      return std::abs(static_cast<double>(facts_[value].stride[std::countr_zero(bit)]));
    const ir::Op* op = function_.definition(value);
    if (op == nullptr || depth == kDeepest) return kTypicalStep;
    const auto [entry, is_new] = steps_.try_emplace({value.id, bit});
    if (is_new) entry->second = step_of_result(*op, bit, depth + 1);
    return entry->second;
  }

 private:
  double size(Value value) const {
    const std::optional<int64_t> number = function_.constant_int(value);
    return number ? std::max(1.0, std::abs(static_cast<double>(*number)))
                  : std::ldexp(kTypicalFactor, facts_[value].element_alignment());
  }

  double step_of_result(const ir::Op& op, uint32_t bit, int depth) {
    if (only_moves_elements(op.kind)) return step(op.operands[0], source_index_map(function_, op)(bit), depth);
    const auto in = [&](size_t index) { return step(op.operands[index], bit, depth); };
    const auto shift = [&] {
      return std::exp2(std::clamp<int64_t>(function_.constant_int(op.operands[1]).value_or(0), 0, 63));
    };
    switch (op.kind) {
      case OpKind::Add:
      case OpKind::Sub:
      case OpKind::Or:
      case OpKind::Xor: return in(0) + in(1);
      case OpKind::AddPtr: return in(0) + in(1) * ir::byte_width(function_.type(op.result()).scalar);
      case OpKind::Mul: return in(0) * size(op.operands[1]) + in(1) * size(op.operands[0]);
      case OpKind::DivS:
      case OpKind::DivU: return in(0) / size(op.operands[1]);
      case OpKind::Shl: return in(0) * shift();
      case OpKind::ShrS:
      case OpKind::ShrU: return in(0) / shift();
      case OpKind::And:
      case OpKind::MinS:
      case OpKind::MinU:
      case OpKind::MaxS:
      case OpKind::MaxU: return std::max(in(0), in(1));
      case OpKind::Select: return std::max(in(1), in(2));
      case OpKind::RemS:
      case OpKind::RemU:
      case OpKind::Hint:
      case OpKind::Trunc:
      case OpKind::ExtS:
      case OpKind::ExtU:
      case OpKind::Bitcast: return in(0);
      default: return kTypicalStep;
    }
  }

  const ir::Function& function_;
  const FactTable& facts_;
  std::map<std::pair<uint32_t, uint32_t>, double> steps_;  ///< By value and bit.
};

}  // namespace

double likely_step(const ir::Function& function, const FactTable& facts, Value value, uint32_t index_bit) {
  return Guesser(function, facts).step(value, index_bit, 0);
}

}  // namespace tilec::analysis
