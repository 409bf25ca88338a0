#include "passes/fold.h"

#include <algorithm>

#include "analysis/index_map.h"
#include "support/bits.h"

namespace tilec::passes {
namespace {

using ir::OpKind;
using ir::Predicate;

bool holds(Predicate predicate, uint64_t a, uint64_t b, int width) {
  const int64_t sa = sign_extend(a, width);
  const int64_t sb = sign_extend(b, width);
  switch (predicate) {
    case Predicate::Eq: return a == b;
    case Predicate::Ne: return a != b;
    case Predicate::Lt: return sa < sb;
    case Predicate::Le: return sa <= sb;
    case Predicate::Gt: return sa > sb;
    case Predicate::Ge: return sa >= sb;
    case Predicate::LtU: return a < b;
    case Predicate::LeU: return a <= b;
    case Predicate::GtU: return a > b;
    case Predicate::GeU: return a >= b;
  }
  TILEC_UNREACHABLE();
}

std::optional<uint64_t> fold_binary(const ir::Op& op, uint64_t a, uint64_t b, int width) {
  const int64_t sa = sign_extend(a, width);
  const int64_t sb = sign_extend(b, width);
  switch (op.kind) {
    case OpKind::Add: return a + b;
    case OpKind::Sub: return a - b;
    case OpKind::Mul: return a * b;
    case OpKind::And: return a & b;
    case OpKind::Or: return a | b;
    case OpKind::Xor: return a ^ b;
    case OpKind::MinS: return std::min(sa, sb);
    case OpKind::MaxS: return std::max(sa, sb);
    case OpKind::DivS: return sb > 0 ? std::optional<uint64_t>(sa / sb) : std::nullopt;
    case OpKind::RemS: return sb > 0 ? std::optional<uint64_t>(sa % sb) : std::nullopt;
    case OpKind::DivU: return b > 0 ? std::optional(a / b) : std::nullopt;
    case OpKind::RemU: return b > 0 ? std::optional(a % b) : std::nullopt;
    case OpKind::Shl: return b < static_cast<uint64_t>(width) ? a << b : 0;
    case OpKind::CmpI: return holds(op.attributes.predicate, a, b, width) ? 1 : 0;
    default: return std::nullopt;
  }
}

std::optional<uint64_t> fold_unary(const ir::Op& op, uint64_t a, const ir::Type& from, const ir::Type& to) {
  if (analysis::only_moves_elements(op.kind)) return a;
  switch (op.kind) {
    case OpKind::Hint:
    case OpKind::Trunc:
    case OpKind::ExtU:
    case OpKind::Bitcast: return a;
    case OpKind::ExtS: return sign_extend(a, from.bits());
    case OpKind::FNeg: return a ^ (uint64_t{1} << (from.bits() - 1));
    case OpKind::FConvert: return ir::float_bits(to.scalar, ir::float_value(from.scalar, a), op.attributes.rounding);
    case OpKind::SToFloat:
      // A wider integer would be rounded twice on its way through a double.
      if (from.bits() > 32) return std::nullopt;
      return ir::float_bits(to.scalar, static_cast<double>(sign_extend(a, from.bits())));
    default: return std::nullopt;
  }
}

}  // namespace

std::optional<uint64_t> fold_constant(const ir::Function& function, const ir::Op& op) {
  if (op.results.size() != 1 || op.operands.empty() || op.operands.size() > 2) return std::nullopt;
  const std::optional<uint64_t> a = function.constant_bits(op.operands.front());
  const std::optional<uint64_t> b = function.constant_bits(op.operands.back());
  if ((op.kind == OpKind::RemS || op.kind == OpKind::RemU) && b == 1U) return 0;
  if (!a || !b) return std::nullopt;
  const ir::Type& from = function.type(op.operands[0]);
  return op.operands.size() == 2 ? fold_binary(op, *a, *b, from.bits())
                                 : fold_unary(op, *a, from, function.type(op.result()));
}

std::optional<int64_t> constant_trip_count(const ir::Function& function, const ir::Op& loop) {
  const std::optional<int64_t> start = function.constant_int(loop.operands[0]);
  const std::optional<int64_t> stop = function.constant_int(loop.operands[1]);
  const std::optional<int64_t> step = function.constant_int(loop.operands[2]);
  if (loop.operands[0] == loop.operands[1] || (start && stop && *start >= *stop)) return 0;
  int64_t distance = 0;
  if (!start || !stop || step <= 0 || __builtin_sub_overflow(*stop, *start, &distance)) return std::nullopt;
  return (distance - 1) / *step + 1;
}

ir::Value fold_identity(const ir::Function& function, const ir::Op& op) {
  if (op.operands.empty() || op.results.size() != 1) return {};
  const ir::Value first = op.operands[0];
  if (op.kind == OpKind::Select) {
    if (const auto condition = function.constant_bits(first)) return op.operands[*condition != 0 ? 1 : 2];
    return op.operands[1] == op.operands[2] ? op.operands[1] : ir::Value{};
  }
  if (op.kind == OpKind::Broadcast || op.kind == OpKind::Reshape || op.kind == OpKind::Bitcast) {
    return function.type(first) == function.type(op.result()) ? first : ir::Value{};
  }
  if ((op.kind == OpKind::And || op.kind == OpKind::Or) && first == op.operands[1]) return first;
  const std::optional<int64_t> right = op.operands.size() == 2 ? function.constant_int(op.operands[1]) : std::nullopt;
  if (!right) return {};
  const auto either = [&](int64_t neutral, std::optional<int64_t> absorbing = {}) {
    if (right == neutral) return first;
    return right == absorbing ? op.operands[1] : ir::Value{};
  };
  switch (op.kind) {
    case OpKind::Add:
    case OpKind::Sub:
    case OpKind::Xor:
    case OpKind::Shl:
    case OpKind::ShrS:
    case OpKind::ShrU:
    case OpKind::AddPtr: return either(0);
    case OpKind::DivS:
    case OpKind::DivU: return either(1);
    case OpKind::Mul: return either(1, 0);
    case OpKind::And: return either(-1, 0);
    case OpKind::Or: return either(0, -1);
    default: return {};
  }
}

}  // namespace tilec::passes
