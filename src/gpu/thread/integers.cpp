#include <algorithm>
#include <bit>
#include <utility>

#include "gpu/thread/builder.h"

namespace tilec::gpu::thread {
namespace {

using ir::Predicate;

uint64_t all_bits(Width width) { return low_bits(bit_count(width)); }

int64_t wrapping_product(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

uint64_t possible_sum(uint64_t a, uint64_t b) {
  if ((a & b) == 0) return a | b;
  return (a + b < a ? ~uint64_t{0} : low_bits(static_cast<int>(std::bit_width(a + b)))) &
         ~low_bits(std::countr_zero(a | b));
}

uint64_t possible_product(uint64_t a, uint64_t b) {
  if (std::has_single_bit(b)) return a * b;
  return low_bits(static_cast<int>(std::bit_width(a) + std::bit_width(b))) &
         ~low_bits(std::countr_zero(a) + std::countr_zero(b));
}

}  // namespace

std::string sized(std::string_view mnemonic, Width width) {
  constexpr std::string_view kSizes[] = {"", "16", "32", "64"};
  return std::string(mnemonic).append(kSizes[static_cast<size_t>(width)]);
}

uint64_t Builder::possible_bits(Operand value) const {
  const uint64_t all = all_bits(value.width);
  return possible_sum(registers_[value.reg].possible, value.offset & all) & all;
}

Operand Builder::with_possible_bits(Operand value, uint64_t bits) {
  if (value.offset == 0) registers_[value.reg].possible &= bits;
  return value;
}

Operand Builder::commutative(const char* mnemonic, Operand a, Operand b) {
  if (a.is_constant() || (!b.is_constant() && b.reg < a.reg)) std::swap(a, b);
  return pure(sized(mnemonic, a.width), a.width, {a, b});
}

Operand Builder::add(Operand a, Operand b) {
  if (a.is_constant()) return b.plus(a.offset);
  if (b.is_constant()) return a.plus(b.offset);
  const uint64_t possible = possible_sum(possible_bits(a.base()), possible_bits(b.base()));
  return with_possible_bits(commutative("add.s", a.base(), b.base()), possible).plus(a.offset).plus(b.offset);
}

Operand Builder::sub(Operand a, Operand b) {
  Operand difference = a.base();
  if (a.reg == b.reg) {
    difference = constant(a.width, 0);
  } else if (!b.is_constant()) {
    difference = pure(sized("sub.s", a.width), a.width, {a.base(), b.base()});
  }
  return difference.plus(a.offset).plus(wrapping_product(b.offset, -1));
}

Operand Builder::mul(Operand a, Operand b) {
  if (a.is_constant()) std::swap(a, b);
  const auto narrow_source = [&](Operand value) {
    return value.width == Width::B64 && value.offset == 0 ? registers_[value.reg].word : 0;
  };
  if (narrow_source(a) != 0 && narrow_source(b) != 0) {
    const Operand product =
        pure("mul.wide.s32", Width::B64, {{narrow_source(a), Width::B32}, {narrow_source(b), Width::B32}});
    return with_possible_bits(product, possible_product(possible_bits(a), possible_bits(b)));
  }
  if (!b.is_constant())
    return with_possible_bits(commutative("mul.lo.s", a, b), possible_product(possible_bits(a), possible_bits(b)));
  const int64_t offset = wrapping_product(a.offset, b.offset);
  if (a.is_constant() || b.is(0)) return constant(a.width, offset);
  if (b.is(1)) return a;
  const Operand product = is_power_of_two(b.offset)
                              ? pure(sized("shl.b", a.width), a.width, {a.base(), i32(log2_of(b.offset))})
                              : commutative("mul.lo.s", a.base(), b);
  return with_possible_bits(product, possible_product(possible_bits(a.base()), possible_bits(b))).plus(offset);
}

Operand Builder::shift_right(Operand a, int count) {
  if (count == 0) return a;
  const uint64_t offset = a.offset & all_bits(a.width);
  const uint64_t possible = possible_bits(a.base());
  if ((possible & offset) != 0) return shift_right(in_register(a), count);
  const Operand high =
      possible >> count == 0 ? constant(a.width, 0) : pure(sized("shr.u", a.width), a.width, {a.base(), i32(count)});
  return with_possible_bits(high, possible >> count).plus(static_cast<int64_t>(offset >> count));
}

Operand Builder::predicate_logic(const char* opcode, Operand a, Operand b, Operand neutral) {
  if (a.is_constant()) std::swap(a, b);
  if (b.is_constant()) return b == neutral ? a : b;
  if (a == b) return a;
  return a.reg < b.reg ? pure(opcode, Width::Pred, {a, b}) : pure(opcode, Width::Pred, {b, a});
}

Operand Builder::bit_and(Operand a, Operand b) {
  if (a.width == Width::Pred) return predicate_logic("and.pred", a, b, kTrue);
  if (a.is_constant()) std::swap(a, b);
  const uint64_t possible = possible_bits(a) & possible_bits(b);
  if (possible == 0 || a.is_constant()) return constant(a.width, static_cast<int64_t>(possible));
  if (b.is_constant() && possible == possible_bits(a)) return a;
  if (b.is_constant() && a.offset != 0 && (possible_bits(a.base()) & a.offset) == 0)
    return bit_and(a.base(), b).plus(a.offset & b.offset);
  return with_possible_bits(commutative("and.b", a, b), possible);
}

Operand Builder::bit_or(Operand a, Operand b) {
  if (a.width == Width::Pred) return predicate_logic("or.pred", a, b, kFalse);
  if ((possible_bits(a) & possible_bits(b)) == 0) return add(a, b);
  if (a.is_constant() && b.is_constant()) return constant(a.width, a.offset | b.offset);
  return with_possible_bits(commutative("or.b", a, b), possible_bits(a) | possible_bits(b));
}

Operand Builder::bit_xor(Operand a, Operand b) {
  if (a.is_constant()) std::swap(a, b);
  if (a.width == Width::Pred) {
    return b.is_constant() ? a.plus(b.offset)
                           : pure("xor.pred", Width::Pred, {a.base(), b.base()}).plus(a.offset + b.offset);
  }
  if (a.is_constant()) return constant(a.width, a.offset ^ b.offset);
  const uint64_t common = possible_bits(a) & possible_bits(b);
  if (common == 0) return add(a, b);
  // The constant's other bits are simply added, and so become an address offset.
  const int64_t apart = b.is_constant() ? b.offset & ~static_cast<int64_t>(possible_bits(a)) : 0;
  b = b.plus(wrapping_product(apart, -1));
  return with_possible_bits(commutative("xor.b", a, b), possible_bits(a) | possible_bits(b)).plus(apart);
}

Predicate as_signed(Predicate predicate) {
  return predicate >= Predicate::LtU ? static_cast<Predicate>(static_cast<int>(predicate) - 4) : predicate;
}

Operand Builder::compare(Predicate predicate, Operand a, Operand b) {
  const bool is_unsigned = predicate >= Predicate::LtU;
  predicate = as_signed(predicate);
  if (predicate == Predicate::Gt || predicate == Predicate::Le) std::swap(a, b);
  const bool equality = predicate == Predicate::Eq || predicate == Predicate::Ne;
  const bool inverted = predicate == Predicate::Ne || predicate == Predicate::Ge || predicate == Predicate::Le;

  // What is left is `a == b` or `a < b`.
  const auto least = [&](Operand value) -> uint64_t {
    if (value.is_constant()) return possible_bits(value);
    return value.offset > 0 && is_non_negative(value.base()) && is_non_negative(value) ? value.offset : 0;
  };
  const bool by_magnitude = is_unsigned || (is_non_negative(a) && is_non_negative(b));
  if (a == b) return constant(Width::Pred, equality != inverted ? 1 : 0);
  if (a.is_constant() && b.is_constant() && (equality || !is_unsigned)) {
    return constant(Width::Pred, (!equality && a.offset < b.offset) != inverted ? 1 : 0);
  }
  if (equality && a.width != Width::Pred && (a.is_constant() || b.is_constant())) {
    const auto [value, number] = b.is_constant() ? std::pair(a, b) : std::pair(b, a);
    if ((possible_bits(number.plus(wrapping_product(value.offset, -1))) & ~possible_bits(value.base())) != 0)
      return inverted ? kTrue : kFalse;
  }
  if (!equality && by_magnitude && possible_bits(a) < least(b)) return inverted ? kFalse : kTrue;
  if (!equality && by_magnitude && least(a) >= possible_bits(b)) return inverted ? kTrue : kFalse;
  const char* mnemonic = is_unsigned ? "setp.lt.u" : "setp.lt.s";
  return pure(sized(equality ? "setp.eq.s" : mnemonic, a.width), Width::Pred, {a, b}).plus(inverted ? 1 : 0);
}

Operand Builder::select(Operand condition, Operand if_true, Operand if_false) {
  if (condition.offset != 0) std::swap(if_true, if_false);
  if (condition.is_constant() || if_true == if_false) return if_false;
  condition = condition.base();
  if (if_true.width == Width::Pred) return bit_or(bit_and(condition, if_true), bit_and(condition.negated(), if_false));
  const Operand chosen = pure(sized("selp.b", if_true.width), if_true.width, {if_true, if_false, condition});
  return with_possible_bits(chosen, possible_bits(if_true) | possible_bits(if_false));
}

Operand Builder::widen(Operand a, bool is_signed) {
  if (a.is_constant()) return i64(is_signed ? a.offset : a.offset & 0xFFFFFFFF);
  if (is_non_negative(a)) is_signed = false;
  const bool splits = a.offset >= 0 && (is_non_negative(a) || (possible_bits(a.base()) & a.offset) == 0) &&
                      possible_bits(a.base()) + a.offset <= 0xFFFFFFFF;
  const Operand source = splits ? a.base() : in_register(a);
  const Operand wide = pure(is_signed ? "cvt.s64.s32" : "cvt.u64.u32", Width::B64, {source});
  if (is_signed || is_non_negative(source)) registers_[wide.reg].word = source.reg;
  return with_possible_bits(wide, possible_bits(source) | (is_signed ? ~low_bits(32) : 0)).plus(splits ? a.offset : 0);
}

std::pair<Operand, Operand> Builder::halves(Operand a) {
  const Operand low = pure("mov.b64 {$0, $1}, $2", Width::B32, 2, {a});
  return {low, {low.reg + 1, Width::B32}};
}

Operand Builder::low_word(Operand a) {
  if (a.is_constant()) return i32(a.offset);
  return with_possible_bits(pure("cvt.u32.u64", Width::B32, {a.base()}), possible_bits(a.base())).plus(a.offset);
}

Operand Builder::offset_pointer(Operand pointer, Operand index, int size) {
  if (index.width == Width::B64 || index.is_constant())
    return add(pointer, mul(index.is_constant() ? i64(index.offset) : index, size));
  // A small positive constant is added after widening. That differs only for an index within 2^24 of wrapping,
  // which points 2^31 elements away from where its author meant.
  if (index.offset < 0 || index.offset >= 1 << 24) index = in_register(index);
  const Operand sum = pure("mad.wide.s32", Width::B64, {index.base(), i32(size), pointer.base()});
  return sum.plus(pointer.offset).plus(index.offset * size);
}

}  // namespace tilec::gpu::thread
