#include <fmt/core.h>

#include <cmath>

#include "gpu/lower/ops.h"

namespace tilec::gpu {
namespace {

using ir::OpKind;
using ir::Predicate;
using ir::Scalar;

template <class Convert>
Operands each(const Operands& source, const Convert& convert) {
  Operands results;
  for (const Operand& element : source) results.push_back(convert(element));
  return results;
}

/// `convert(low, high)` gives two elements of `bits` in one register.
template <class Convert>
Operands in_pairs(thread::Builder& b, const Operands& source, int bits, const Convert& convert) {
  Operands results;
  for (size_t i = 0; i < source.size(); i += 2) {
    for (const Operand& element : b.unpack({convert(source[i], source[std::min(i + 1, source.size() - 1)])}, bits, 2))
      results.push_back(element);
  }
  results.resize(source.size());
  return results;
}

const char* fp8_name(Scalar scalar) { return scalar == Scalar::F8E4M3 ? "e4m3x2" : "e5m2x2"; }
const char* rounding_name(Rounding rounding) { return rounding == Rounding::NearestEven ? "rn" : "rz"; }

/// Saturates, like `cvt.satfinite`, which needs sm_89 and only rounds to nearest.
Operand encode_fp8(thread::Builder& b, Operand value, Scalar to, Rounding rounding) {
  const FloatFormat format = to == Scalar::F8E4M3 ? kF8E4M3 : kF8E5M2;
  const int bias = (1 << (format.exponent_bits - 1)) - 1;
  const int dropped = 23 - format.mantissa_bits;
  const Operand size =
      b.pure("min.f32", Width::B32, {b.pure("abs.f32", Width::B32, {value}), f32(to == Scalar::F8E4M3 ? 448 : 57344)});

  Operand normal = size.plus(-((127 - bias) << 23));
  if (rounding == Rounding::NearestEven)
    normal = b.add(normal, b.bit_and(b.shift_right(size, dropped), 1)).plus((1 << (dropped - 1)) - 1);
  const Operand units =
      b.pure("mul.rn.f32", Width::B32, {size, f32(std::ldexp(1.0F, bias - 1 + format.mantissa_bits))});
  const Operand subnormal = b.pure(fmt::format("cvt.{}i.u32.f32", rounding_name(rounding)), Width::B32, {units});
  const Operand magnitude =
      b.select(b.compare(Predicate::LtU, size, i32((128 - bias) << 23)), subnormal, b.shift_right(normal, dropped));
  const Operand code = b.bit_or(magnitude, b.bit_and(b.shift_right(value, 24), 0x80));
  return b.narrow(b.select(b.pure("setp.nan.f32", Width::Pred, {value, value}), i32(0x7F), code), 8);
}

Operands fp8_to_f16(Context& context, const Operands& source, Scalar from) {
  thread::Builder& b = context.b;
  if (context.target.has_fp8) {
    const std::string opcode = fmt::format("cvt.rn.f16x2.{}", fp8_name(from));
    return in_pairs(b, source, 16, [&](Operand low, Operand high) {
      return b.pure(opcode, Width::B32, b.pack({low, high}, 8));
    });
  }
  return each(source, [&](Operand element) {
    const Operand code = b.extend(element, 8, false);
    if (from == Scalar::F8E5M2) return b.narrow(b.mul(code, 256), 16);
    // In place in an f16, the number is 2^8 too small, subnormals included.
    const Operand magnitude = b.bit_and(code, 0x7F);
    const Operand placed = b.narrow(b.bit_or(b.mul(magnitude, 128), b.mul(b.bit_and(code, 0x80), 256)), 16);
    const Operand scaled = b.pure("mul.rn.f16", Width::B16, {placed, constant(Width::B16, 0x5C00)});
    return b.select(b.compare(Predicate::Eq, magnitude, i32(0x7F)), constant(Width::B16, 0x7FFF), scaled);
  });
}

/// Exact from the narrower types. From f64 it rounds to odd, so that the next rounding is the only one that counts.
Operands to_f32(Context& context, const Operands& source, Scalar from) {
  thread::Builder& b = context.b;
  if (ir::is_fp8(from)) return to_f32(context, fp8_to_f16(context, source, from), Scalar::F16);
  return each(source, [&](Operand element) {
    if (from == Scalar::F32) return element;
    if (from == Scalar::F16) return b.pure("cvt.f32.f16", Width::B32, {element});
    if (from == Scalar::BF16) return b.pack({constant(Width::B16, 0), element}, 16)[0];
    const Operand truncated = b.pure("cvt.rz.f32.f64", Width::B32, {element});
    const Operand inexact =
        b.pure("setp.ne.f64", Width::Pred, {b.pure("cvt.f64.f32", Width::B64, {truncated}), element});
    return b.bit_or(truncated, b.extend(inexact, 1, false));
  });
}

Operand resize_integer(thread::Builder& b, Operand value, int from, int to, bool is_signed) {
  const Operand word = from == 64 ? b.low_word(value) : b.extend(value, from, is_signed);
  return to == 64 ? b.widen(word, is_signed) : b.narrow(word, to);
}

}  // namespace

Operands convert_floats(Context& context, const Operands& source, Scalar from, Scalar to, Rounding rounding) {
  thread::Builder& b = context.b;
  if (ir::is_fp8(from) && to == Scalar::F16) return fp8_to_f16(context, source, from);
  if (from == Scalar::F64 && to == Scalar::F32) {
    return each(source, [&](Operand x) {
      return b.pure(fmt::format("cvt.{}.f32.f64", rounding_name(rounding)), Width::B32, {x});
    });
  }
  Operands singles = to_f32(context, source, from);
  if (to == Scalar::F32) return singles;
  if (to == Scalar::F64) return each(singles, [&](Operand x) { return b.pure("cvt.f64.f32", Width::B64, {x}); });
  if (ir::is_fp8(to) && (!context.target.has_fp8 || rounding != Rounding::NearestEven)) {
    return each(singles, [&](Operand x) { return encode_fp8(b, x, to, rounding); });
  }
  const bool is_fp8 = ir::is_fp8(to);
  const std::string opcode = is_fp8 ? fmt::format("cvt.rn.satfinite.{}.f32", fp8_name(to))
                                    : fmt::format("cvt.{}.{}x2.f32", rounding_name(rounding), ptx_type(to));
  return in_pairs(b, singles, ir::bit_width(to), [&](Operand low, Operand high) {
    return b.pure(opcode, is_fp8 ? Width::B16 : Width::B32, {high, low});
  });
}

Operands lower_cast(Context& context, const ir::Op& op, const Operands& source) {
  thread::Builder& b = context.b;
  const ir::Type& from = context.type(op.operands[0]);
  const ir::Type& to = context.type(op.result());
  const bool is_signed = op.kind == OpKind::ExtS || op.kind == OpKind::FloatToS || op.kind == OpKind::SToFloat;
  const char sign = is_signed ? 's' : 'u';
  if (op.kind == OpKind::Bitcast) return source;
  if (op.kind == OpKind::FConvert)
    return convert_floats(context, source, from.scalar, to.scalar, op.attributes.rounding);
  if (from.is_float()) {
    const int bits = std::max(to.bits(), 16);
    const std::string opcode = fmt::format("cvt.rzi.{}{}.{}", sign, bits, ptx_type(from.scalar));
    return each(source, [&](Operand x) { return b.pure(opcode, thread::width_for(bits), {x}); });
  }
  if (to.is_float()) {
    const std::string opcode = fmt::format("cvt.rn.{}.{}{}", ptx_type(to.scalar), sign, std::max(from.bits(), 32));
    return each(source, [&](Operand x) {
      return b.pure(opcode, thread::width_for(to.bits()), {b.extend(x, std::min(from.bits(), 32), is_signed)});
    });
  }
  return each(source, [&](Operand x) { return resize_integer(b, x, from.bits(), to.bits(), is_signed); });
}

}  // namespace tilec::gpu
