#include "analysis/range.h"

#include <bit>

#include "support/bits.h"

namespace tilec::analysis {
namespace {

using ir::OpKind;
__extension__ using Wide = __int128;

Range fitted(Wide low, Wide high, int bits) {
  const Range whole = Range::whole(bits);
  return low < whole.low || high > whole.high ? whole : Range{static_cast<int64_t>(low), static_cast<int64_t>(high)};
}

Range product(const Range& a, const Range& b, int bits) {
  const auto [low, high] =
      std::minmax({Wide{a.low} * b.low, Wide{a.low} * b.high, Wide{a.high} * b.low, Wide{a.high} * b.high});
  return fitted(low, high, bits);
}

Range quotient(const Range& a, const Range& b, int bits) {
  if (b.low <= 0) return Range::whole(bits);
  return {a.low / (a.low < 0 ? b.low : b.high), a.high / (a.high < 0 ? b.high : b.low)};
}

/// The GPU's code gives the dividend for a divisor of zero.
Range remainder(const Range& a, const Range& b) {
  if (a.low >= 0 && a.high < b.low) return a;
  const Range toward_zero = a.joined(Range::exactly(0));
  return b.low <= 0 ? toward_zero
                    : Range{std::max(toward_zero.low, 1 - b.high), std::min(toward_zero.high, b.high - 1)};
}

/// For operands of which one at least may be negative, and so is huge when read as unsigned.
Range unsigned_result(OpKind kind, const Range& a, const Range& b, int bits) {
  if (kind == OpKind::RemU && b.low > 0) return {0, b.high - 1};
  if ((kind == OpKind::MinU || kind == OpKind::And) && (a.low >= 0 || b.low >= 0))
    return {0, a.low >= 0 ? a.high : b.high};
  if (kind == OpKind::ShrU && b.low > 0 && b.low < bits) return {0, Range::whole(bits).high >> (b.low - 1)};
  return Range::whole(bits);
}

}  // namespace

std::optional<RangeRule> RangeRule::of(const ir::Function& function, const ir::Op& op) {
  const bool is_arithmetic = op.kind >= OpKind::Add && op.kind <= OpKind::MaxU && op.kind != OpKind::MulHiU;
  const bool resizes = op.kind == OpKind::Trunc || op.kind == OpKind::ExtS || op.kind == OpKind::ExtU;
  if ((!is_arithmetic && !resizes) || function.type(op.result()).is_bool()) return std::nullopt;
  return RangeRule{op.kind, static_cast<uint8_t>(function.type(op.result()).bits()),
                   static_cast<uint8_t>(function.type(op.operands[0]).bits())};
}

Range RangeRule::operator()(const Range& a, const Range& b) const {
  const bool is_shift = b.low >= 0 && b.high < bits - 1;
  switch (kind) {
    case OpKind::Add: return fitted(Wide{a.low} + b.low, Wide{a.high} + b.high, bits);
    case OpKind::Sub: return fitted(Wide{a.low} - b.high, Wide{a.high} - b.low, bits);
    case OpKind::Mul: return product(a, b, bits);
    case OpKind::DivS: return quotient(a, b, bits);
    case OpKind::RemS: return remainder(a, b);
    case OpKind::MinS: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case OpKind::MaxS: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case OpKind::Shl:
      return is_shift ? product(a, {int64_t{1} << b.low, int64_t{1} << b.high}, bits) : Range::whole(bits);
    case OpKind::ShrS:
      if (!is_shift) return a.joined(Range::exactly(a.low < 0 ? -1 : 0));
      return {std::min(a.low >> b.low, a.low >> b.high), std::max(a.high >> b.low, a.high >> b.high)};
    case OpKind::Trunc: return fitted(a.low, a.high, bits);
    case OpKind::ExtS: return operand_bits == 1 ? Range{-a.high, -a.low} : a;
    case OpKind::ExtU: return a.low >= 0 ? a : Range{0, static_cast<int64_t>(low_bits(operand_bits))};
    default: break;
  }
  if (a.low < 0 || b.low < 0) return unsigned_result(kind, a, b, bits);
  switch (kind) {
    case OpKind::DivU: return quotient(a, b, bits);
    case OpKind::RemU: return remainder(a, b);
    case OpKind::MinU: return RangeRule{OpKind::MinS, bits}(a, b);
    case OpKind::MaxU: return RangeRule{OpKind::MaxS, bits}(a, b);
    case OpKind::ShrU: return RangeRule{OpKind::ShrS, bits}(a, b);
    case OpKind::And: return {0, std::min(a.high, b.high)};
    default: return {0, static_cast<int64_t>(low_bits(std::bit_width(static_cast<uint64_t>(a.high | b.high))))};
  }
}

std::optional<Range> constant_range(const ir::Function& function, const ir::Op& op) {
  if (op.kind == OpKind::Arange) return Range{0, function.type(op.result()).size() - 1};
  const std::optional<int64_t> number = op.kind == OpKind::Constant ? function.constant_int(op.result()) : std::nullopt;
  if (!number) return std::nullopt;
  return Range::exactly(function.type(op.result()).is_bool() ? -*number : *number);
}

}  // namespace tilec::analysis
