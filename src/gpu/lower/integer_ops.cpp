#include <algorithm>
#include <set>

#include "gpu/lower/ops.h"

namespace tilec::gpu {
namespace {

using ir::OpKind;
using ir::Predicate;

bool reads_signed(const ir::Op& op) {
  const OpKind kind = op.kind;
  if (kind == OpKind::CmpI) return op.attributes.predicate < Predicate::LtU;
  return kind == OpKind::DivS || kind == OpKind::RemS || kind == OpKind::ShrS || kind == OpKind::MinS ||
         kind == OpKind::MaxS || kind == OpKind::AbsS;
}

/// PTX takes a 32-bit count, and clamps it to the width.
Operand shift_count(thread::Builder& b, Operand count) {
  if (count.width == Width::B32) return count;
  if (count.is_constant()) return i32(count.offset < 0 || count.offset > 64 ? 64 : count.offset);
  return b.low_word(b.pure("min.u64", Width::B64, {count, i64(64)}));
}

/// On operands of 32 or 64 bits.
Operand lower_wide(thread::Builder& b, const ir::Op& op, Operand x, Operand y) {
  const int width = thread::bit_count(x.width);
  const auto plain = [&](const char* mnemonic, OperandList operands) {
    return b.pure(mnemonic + std::to_string(width), x.width, operands);
  };
  const bool small_count = y.is_constant() && y.offset >= 0 && y.offset < width - 1;
  switch (op.kind) {
    case OpKind::Add: return b.add(x, y);
    case OpKind::Sub: return b.sub(x, y);
    case OpKind::Mul: return b.mul(x, y);
    case OpKind::MulHiU: return plain("mul.hi.u", {x, y});
    case OpKind::DivS:
    case OpKind::DivU: return b.divide(x, y, op.kind == OpKind::DivS);
    case OpKind::RemS:
    case OpKind::RemU: return b.remainder(x, y, op.kind == OpKind::RemS);
    case OpKind::Shl: return small_count ? b.mul(x, int64_t{1} << y.offset) : plain("shl.b", {x, shift_count(b, y)});
    case OpKind::ShrS:
    case OpKind::ShrU:
      if (small_count && (op.kind == OpKind::ShrU || b.is_non_negative(x)))
        return b.shift_right(x, static_cast<int>(y.offset));
      return plain(op.kind == OpKind::ShrS ? "shr.s" : "shr.u", {x, shift_count(b, y)});
    case OpKind::MinS: return plain("min.s", {x, y});
    case OpKind::MinU: return plain("min.u", {x, y});
    case OpKind::MaxS: return plain("max.s", {x, y});
    case OpKind::MaxU: return plain("max.u", {x, y});
    case OpKind::AbsS: return plain("abs.s", {x});
    case OpKind::CmpI: return b.compare(op.attributes.predicate, x, y);
    default: TILEC_UNREACHABLE();
  }
}

/// Read as signed, true is -1.
Operand compare_booleans(thread::Builder& b, Predicate predicate, Operand x, Operand y) {
  if (predicate < Predicate::LtU) std::swap(x, y);
  switch (thread::as_signed(predicate)) {
    case Predicate::Eq: return b.bit_xor(x, y).negated();
    case Predicate::Ne: return b.bit_xor(x, y);
    case Predicate::Lt: return b.bit_and(x.negated(), y);
    case Predicate::Le: return b.bit_or(x.negated(), y);
    case Predicate::Gt: return b.bit_and(x, y.negated());
    default: return b.bit_or(x, y.negated());
  }
}

}  // namespace

Operands lower_division(Context& context, const ir::Op& op, Operands dividends, Operands divisors) {
  constexpr size_t kLeastUsesOfDivisor = 4;
  thread::Builder& b = context.b;
  const bool is_shortened = op.attributes.is_short && dividends[0].width == Width::B64;
  for (Operands* side : {&dividends, &divisors}) {
    for (Operand& one : *side) one = is_shortened ? b.low_word(one) : one;
  }
  std::set<std::pair<uint32_t, int64_t>> distinct;
  for (const Operand& one : dividends) distinct.emplace(one.reg, one.offset);
  const bool is_shared =
      distinct.size() >= kLeastUsesOfDivisor && std::ranges::count(divisors, divisors[0]) == std::ssize(divisors);

  const bool wants_quotient = op.kind == OpKind::DivS || op.kind == OpKind::DivU;
  Operands results;
  for (size_t i = 0; i < dividends.size(); ++i) {
    const auto [x, y] = std::pair(dividends[i], divisors[i]);
    const bool is_signed = reads_signed(op) && !is_shortened && !(b.is_non_negative(x) && b.is_non_negative(y));
    Operand result;
    if (is_shared && !is_signed && !y.is_constant() && x.width == Width::B32) {
      const auto [quotient, remainder] = b.divide_by_inverse(x, y);
      result = wants_quotient ? quotient : remainder;
    } else {
      result = wants_quotient ? b.divide(x, y, is_signed) : b.remainder(x, y, is_signed);
    }
    results.push_back(is_shortened ? b.widen(result, true) : result);
  }
  return results;
}

Operand lower_integer(Context& context, const ir::Op& op, Operand x, Operand y) {
  thread::Builder& b = context.b;
  const int bits = context.type(op.operands[0]).bits();
  if (op.kind == OpKind::And) return b.bit_and(x, y);
  if (op.kind == OpKind::Or) return b.bit_or(x, y);
  if (op.kind == OpKind::Xor) return b.bit_xor(x, y);
  if (op.kind == OpKind::CmpI && bits == 1) return compare_booleans(b, op.attributes.predicate, x, y);
  if (bits >= 32) return lower_wide(b, op, x, y);

  // The hardware computes narrow integers in 32 bits anyway.
  const bool is_signed = reads_signed(op);
  x = b.extend(x, bits, is_signed);
  y = b.extend(y, bits, is_signed && op.kind != OpKind::ShrS);
  const Operand result = op.kind == OpKind::MulHiU ? b.shift_right(b.mul(x, y), bits) : lower_wide(b, op, x, y);
  return op.kind == OpKind::CmpI ? result : b.narrow(result, bits);
}

}  // namespace tilec::gpu
