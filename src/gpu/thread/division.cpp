// The assembler computes a reciprocal at run time even for a constant divisor, so constants become multiplications
// here, by the method of Granlund and Montgomery.

#include <bit>

#include "gpu/thread/builder.h"

namespace tilec::gpu::thread {
namespace {

/// log2, rounded up.
int bits_to_count(int64_t number) { return static_cast<int>(std::bit_width(static_cast<uint64_t>(number - 1))); }

/// The least integer above 2^exponent / divisor, cut to `width`.
Operand reciprocal(Width width, int exponent, int64_t divisor) {
  __extension__ using Wide = unsigned __int128;
  return constant(width, static_cast<int64_t>((Wide{1} << exponent) / divisor + 1));
}

Operand unsigned_quotient(Builder& b, Operand dividend, int64_t divisor) {
  if (is_power_of_two(divisor)) return b.shift_right(dividend, log2_of(divisor));
  const Width width = dividend.width;
  const uint64_t largest = b.possible_bits(dividend);
  if (largest < static_cast<uint64_t>(divisor)) return constant(width, 0);
  if (width == Width::B64 && largest >> 32 == 0)
    return b.widen(unsigned_quotient(b, b.low_word(dividend), divisor), false);

  const int shift = bits_to_count(divisor) - 1;
  const auto high_product = [&](int exponent) {
    return b.pure(sized("mul.hi.u", width), width, {dividend, reciprocal(width, exponent, divisor)});
  };
  Operand scaled;
  if (b.is_non_negative(dividend)) {
    scaled = high_product(bit_count(width) + shift);
  } else {
    // This reciprocal has one bit too many, which stands for adding the dividend. Halving first avoids the carry.
    const Operand partial = high_product(bit_count(width) + shift + 1);
    scaled = b.add(partial, b.shift_right(b.sub(dividend, partial), 1));
  }
  return b.with_possible_bits(b.shift_right(scaled, shift),
                              low_bits(static_cast<int>(std::bit_width(largest / divisor))));
}

Operand signed_quotient(Builder& b, Operand dividend, int64_t divisor) {
  if (divisor == 1) return dividend;
  const Width width = dividend.width;
  const int bits = bit_count(width);
  const int count = bits_to_count(divisor);
  const auto shifted = [&](Operand value, int by) { return b.pure(sized("shr.s", width), width, {value, i32(by)}); };
  const Operand sign = shifted(dividend, bits - 1);
  if (is_power_of_two(divisor)) return shifted(b.add(dividend, b.shift_right(sign, bits - count)), count);
  // Read as signed, the reciprocal is 2^bits too small, which adding the dividend makes up for.
  const Operand high =
      b.pure(sized("mul.hi.s", width), width, {dividend, reciprocal(width, bits + count - 1, divisor)});
  return b.sub(shifted(b.add(high, dividend), count - 1), sign);
}

}  // namespace

Operand Builder::divide(Operand a, Operand b, bool is_signed) {
  if (is_non_negative(a) && is_non_negative(b)) is_signed = false;
  if (b.is_constant() && b.offset > 0)
    return is_signed ? signed_quotient(*this, a, b.offset) : unsigned_quotient(*this, a, b.offset);
  // Indices that were widened only to be safe divide far faster in 32 bits.
  if (a.width == Width::B64 && (is_signed || is_non_negative(b)) && possible_bits(a) >> 31 == 0 && b.offset == 0 &&
      registers_[b.reg].word != 0) {
    return widen(divide(low_word(a), {registers_[b.reg].word, Width::B32}, true), true);
  }
  const std::string opcode = sized(is_signed ? "div.s" : "div.u", a.width);
  if (a.width == Width::B64 && !b.is_constant()) {
    // Nearly all others fit in 32 bits too, which is worth a test at run time.
    const Operand short_quotient = widen(divide(low_word(a), low_word(b), false), false);
    const Operand is_long = compare(ir::Predicate::Ne, halves(bit_or(a, b)).second, i32(0));
    return pure("mov.b64 $0, $3; @$4 " + opcode + " $0, $1, $2", Width::B64, {a, b, short_quotient, is_long});
  }
  return pure(opcode, a.width, {a, b});
}

std::pair<Operand, Operand> Builder::divide_by_inverse(Operand a, Operand b) {
  // The inverse is at most 1 below 2^32 / b, so the estimate is at most 1 below the quotient.
  const Operand estimate = pure("mul.hi.u32", Width::B32, {a, pure("div.u32", Width::B32, {i32(-1), b})});
  const Operand rest = add(a, mul(estimate, sub(i32(0), b)));
  const Operand is_exact = compare(ir::Predicate::LtU, rest, b);
  return {select(is_exact, estimate, estimate.plus(1)), pure("min.u32", Width::B32, {rest, sub(rest, b)})};
}

Operand Builder::remainder(Operand a, Operand b, bool is_signed) {
  if ((!is_signed || is_non_negative(a)) && b.is_constant() && is_power_of_two(b.offset))
    return bit_and(a, b.offset - 1);
  // Index code nearly always wants the quotient too.
  return sub(a, mul(divide(a, b, is_signed), b));
}

}  // namespace tilec::gpu::thread
