// The core maths functions in f32, so that ordinary kernels need no libdevice. The polynomials are minimax fits whose
// coefficients were rounded one at a time. Largest errors: log and log2 1 ulp; erf, sin and cos 2 ulp.

#include "gpu/lower/ops.h"

namespace tilec::gpu {
namespace {

using ir::OpKind;

/// For |x| of 2^16 or more: the remainder by pi/2 in the low word, and the quadrant in the high one. The mantissa is
/// multiplied by the 96 bits of 2/pi that its exponent brings next to the binary point.
constexpr std::string_view kWideReduction = R"(.global .align 4 .b32 tilec_two_over_pi[8] =
	{0, 0xA2F9836E, 0x4E441529, 0xFC2757D1, 0xF534DDC0, 0xDB629599, 0x3C439041, 0xFE5163AB};
.func (.param .b64 result) tilec_reduce_angle(.param .b32 angle)
{
	.reg .pred %negative;
	.reg .b32 %x, %mantissa, %position, %shift, %w<4>, %low, %high, %quadrant, %rest;
	.reg .b64 %table, %wide, %product;
	ld.param.b32 %x, [angle];
	and.b32 %mantissa, %x, 0x7FFFFF;
	or.b32 %mantissa, %mantissa, 0x800000;
	bfe.u32 %position, %x, 23, 8;
	sub.u32 %position, %position, 120;
	and.b32 %shift, %position, 31;
	shr.u32 %position, %position, 5;
	mov.u64 %table, tilec_two_over_pi;
	mad.wide.u32 %table, %position, 4, %table;
	ld.global.nc.b32 %w0, [%table];
	ld.global.nc.b32 %w1, [%table+4];
	ld.global.nc.b32 %w2, [%table+8];
	ld.global.nc.b32 %w3, [%table+12];
	shf.l.wrap.b32 %w0, %w1, %w0, %shift;
	shf.l.wrap.b32 %w1, %w2, %w1, %shift;
	shf.l.wrap.b32 %w2, %w3, %w2, %shift;
	mul.hi.u32 %low, %mantissa, %w2;
	mul.lo.u32 %high, %mantissa, %w0;
	mov.b64 %wide, {%low, %high};
	mad.wide.u32 %product, %mantissa, %w1, %wide;
	setp.lt.s32 %negative, %x, 0;
	@%negative neg.s64 %product, %product;
	add.s64 %wide, %product, 0x2000000000000000;
	shr.u64 %wide, %wide, 62;
	cvt.u32.u64 %quadrant, %wide;
	shl.b64 %product, %product, 2;
	cvt.rn.f64.s64 %wide, %product;
	mul.rn.f64 %wide, %wide, 0d3BF921FB54442D18;
	cvt.rn.f32.f64 %rest, %wide;
	fma.rn.f32 %rest, %x, 0f00000000, %rest;
	mov.b64 %wide, {%rest, %quadrant};
	st.param.b64 [result], %wide;
	ret;
}
)";

/// C's fmodf. For a quotient below 2^20, the nearest integer leaves less than the divisor either way, which is exact.
/// Otherwise, in f64 every operand is normal, and each subtraction of the divisor times a power of two is exact.
constexpr std::string_view kRemainder =
    R"(.func (.param .b32 result) tilec_fmod(.param .b32 dividend, .param .b32 divisor)
{
	.reg .pred %valid, %more;
	.reg .b32 %x, %y, %top, %bottom, %times, %answer;
	.reg .b64 %rest, %unit, %step, %fraction;
	ld.param.b32 %x, [dividend];
	ld.param.b32 %y, [divisor];
	abs.f32 %top, %x;
	abs.f32 %bottom, %y;
	div.full.f32 %times, %top, %bottom;
	setp.lt.f32 %valid, %times, 0f49800000;
	@!%valid bra $L_long;
	cvt.rni.f32.f32 %times, %times;
	neg.f32 %times, %times;
	fma.rn.f32 %answer, %times, %bottom, %top;
	setp.lt.f32 %more, %answer, 0f00000000;
	@%more add.rn.f32 %answer, %answer, %bottom;
	setp.lt.f32 %more, %top, %bottom;
	selp.b32 %answer, %top, %answer, %more;
	bra $L_sign;
$L_long:
	cvt.f64.f32 %rest, %top;
	cvt.f64.f32 %unit, %bottom;
	and.b64 %fraction, %unit, 0xFFFFFFFFFFFFF;
	mov.b32 %answer, 0x7FFFFFFF;
	setp.gt.f64 %valid, %unit, 0d0000000000000000;
	setp.lt.and.f64 %valid, %rest, 0d7FF0000000000000, %valid;
	@!%valid bra $L_return;
$L_subtract:
	setp.ge.f64 %more, %rest, %unit;
	@!%more bra $L_done;
	sub.s64 %step, %rest, %fraction;
	and.b64 %step, %step, 0x7FF0000000000000;
	or.b64 %step, %step, %fraction;
	sub.rn.f64 %rest, %rest, %step;
	bra $L_subtract;
$L_done:
	cvt.rn.f32.f64 %answer, %rest;
$L_sign:
	copysign.f32 %answer, %x, %answer;
$L_return:
	st.param.b32 [result], %answer;
	ret;
}
)";

constexpr float kLog2E = 0x1.715476p+0F;

class SingleMath {
 public:
  explicit SingleMath(Context& context) : context_(context), b_(context.b) {}

  Operand exp(Operand x) { return op("ex2.approx.f32", {mul(x, f32(kLog2E))}); }

  Operand log(Operand x, bool base_two) {
    // x = (1 + f) * 2^e, with 1 + f between 2/3 and 4/3.
    const Operand tiny = test("setp.lt.f32", x, f32(0x1p-126F));
    const Operand normal = b_.select(tiny, mul(x, f32(0x1p23F)), x);
    const Operand exponent = b_.bit_and(normal.plus(-0x3F2AAAAB), -0x800000);
    const Operand f = op("add.rn.f32", {b_.sub(normal, exponent), f32(-1)});
    const Operand e = fma(op("cvt.rn.f32.s32", {exponent}), f32(0x1p-23F), b_.select(tiny, f32(-23), f32(0)));
    Operand result;
    if (base_two) {
      const Operand rest = polynomial(
          f, {0x1.48a49ap-26F, -0x1.715478p-1F, 0x1.ec70a4p-2F, -0x1.71525cp-2F, 0x1.27742ap-2F, -0x1.ed2cc2p-3F,
              0x1.a6dd08p-3F, -0x1.641222p-3F, 0x1.3b69f0p-3F, -0x1.8ce202p-3F, 0x1.6b92ecp-3F});
      const Operand leading = fma(f, f32(kLog2E), e);
      const Operand lost = fma(f, f32(kLog2E), op("sub.rn.f32", {e, leading}));
      result = op("add.rn.f32", {leading, fma(rest, f, lost)});
    } else {
      const Operand rest = polynomial(f, {-0x1p-1F, 0x1.555506p-2F, -0x1.fffef4p-3F, 0x1.99d062p-3F, -0x1.559d22p-3F,
                                          0x1.1ed3b6p-3F, -0x1.f32476p-4F, 0x1.1e766ap-3F, -0x1.07d9c2p-3F});
      result = fma(e, f32(0x1.62e430p-1F), fma(mul(rest, f), f, f));
    }
    // The hardware's logarithm is right for zero, infinity, NaN and negative numbers.
    const Operand ordinary = b_.compare(ir::Predicate::LtU, normal.plus(-1), i32(0x7F7FFFFF));
    return b_.select(ordinary, result, op("lg2.approx.ftz.f32", {normal}));
  }

  Operand erf(Operand x) {
    const Operand near = fma(polynomial(mul(x, x), {0x1.06eba6p-3F, -0x1.8126dcp-2F, 0x1.ce185cp-4F, -0x1.b66a22p-6F,
                                                    0x1.466e6cp-8F, -0x1.36ba24p-11F}),
                             x, x);
    // Further out, log2(erfc(t)) / t is smooth. Past 4 it keeps falling, so the result stays 1.
    const Operand t = op("abs.f32", {x});
    const Operand slope = polynomial(t, {-0x1.a0db08p+0F, -0x1.d50f32p-1F, -0x1.3a98c0p-3F, 0x1.1b64bcp-5F,
                                         -0x1.62a024p-8F, 0x1.098392p-11F, -0x1.586070p-16F});
    const Operand far = op("sub.rn.f32", {f32(1), op("ex2.approx.ftz.f32", {mul(slope, t)})});
    return b_.select(test("setp.ge.f32", t, f32(0.9375F)), op("copysign.f32", {x, far}), near);
  }

  /// cos(x) is the sine one quadrant on.
  Operand sine(Operand x, int extra_quadrants) {
    const Operand whole = op("cvt.rni.s32.f32", {mul(x, f32(0x1.45f306p-1F))});
    Operand reduced = x;
    // pi/2 in three parts, each subtracted with one rounding.
    for (const float part : {-0x1.921fb6p+0F, 0x1.777a5cp-25F, 0x1.ee59dap-50F})
      reduced = fma(op("cvt.rn.f32.s32", {whole}), f32(part), reduced);
    const Operand r = b_.copy(reduced);
    const Operand quadrant = b_.copy(whole);
    context_.module.require(kWideReduction);
    b_.branch(test("setp.ge.f32", op("abs.f32", {x}), f32(0x1p16F)), [&] {
      b_.read("mov.b64 {$0, $1}, $2", {r, quadrant}, {call_function(context_, "tilec_reduce_angle", Width::B64, {x})});
    });
    const Operand square = mul(r, r);
    const Operand odd = fma(polynomial(square, {-0x1.555544p-3F, 0x1.1106c6p-7F, -0x1.991bf6p-13F}), mul(square, r), r);
    const Operand even = polynomial(square, {1, -0x1p-1F, 0x1.55554ap-5F, -0x1.6c0c1ep-10F, 0x1.99e334p-16F});
    const Operand turn = quadrant.plus(extra_quadrants);
    const Operand result = b_.bit_xor(b_.select(b_.narrow(turn, 1), even, odd), b_.mul(b_.bit_and(turn, 2), 1 << 30));
    return extra_quadrants == 0 ? b_.select(test("setp.eq.f32", x, f32(0)), x, result) : result;
  }

  Operand op(std::string_view opcode, OperandList operands) { return b_.pure(opcode, Width::B32, operands); }

 private:
  Operand test(std::string_view opcode, Operand a, Operand b) { return b_.pure(opcode, Width::Pred, {a, b}); }
  Operand mul(Operand a, Operand b) { return op("mul.rn.f32", {a, b}); }
  Operand fma(Operand a, Operand b, Operand c) { return op("fma.rn.f32", {a, b, c}); }

  /// Lowest coefficient first.
  Operand polynomial(Operand x, std::initializer_list<float> coefficients) {
    auto next = std::rbegin(coefficients);
    Operand sum = f32(*next);
    while (++next != std::rend(coefficients)) sum = fma(sum, x, f32(*next));
    return sum;
  }

  Context& context_;
  thread::Builder& b_;
};

Operand lower_double(Context& context, const ir::Op& op, OperandList operands) {
  const auto instruction = [&](std::string_view opcode) { return context.b.pure(opcode, Width::B64, operands); };
  switch (op.kind) {
    case OpKind::FDiv:
    case OpKind::FDivRn: return instruction("div.rn.f64");
    case OpKind::Sqrt:
    case OpKind::SqrtRn: return instruction("sqrt.rn.f64");
    case OpKind::Rsqrt: return instruction("rsqrt.approx.f64");
    case OpKind::Floor: return instruction("cvt.rmi.f64.f64");
    case OpKind::Ceil: return instruction("cvt.rpi.f64.f64");
    case OpKind::FRem: return call_libdevice(context, op, "__nv_fmod", operands);
    default: return call_libdevice(context, op, "__nv_" + std::string(ir::info(op.kind).spelling), operands);
  }
}

}  // namespace

Operand lower_math(Context& context, const ir::Op& op, OperandList operands) {
  if (operands[0].width == Width::B64) return lower_double(context, op, operands);
  SingleMath math(context);
  const std::string approximate = context.plan.options.flush_subnormals ? ".approx.ftz.f32" : ".approx.f32";
  switch (op.kind) {
    case OpKind::FDiv: return math.op("div.full.f32", operands);
    case OpKind::FDivRn: return math.op("div.rn.f32", operands);
    case OpKind::FRem:
      context.module.require(kRemainder);
      return call_function(context, "tilec_fmod", Width::B32, operands);
    case OpKind::Exp: return math.exp(operands[0]);
    case OpKind::Exp2: return math.op("ex2" + approximate, operands);
    case OpKind::Log:
    case OpKind::Log2: return math.log(operands[0], op.kind == OpKind::Log2);
    case OpKind::Sin: return math.sine(operands[0], 0);
    case OpKind::Cos: return math.sine(operands[0], 1);
    case OpKind::Sqrt: return math.op("sqrt" + approximate, operands);
    case OpKind::SqrtRn: return math.op("sqrt.rn.f32", operands);
    case OpKind::Rsqrt: return math.op("rsqrt" + approximate, operands);
    case OpKind::Erf: return math.erf(operands[0]);
    case OpKind::Floor: return math.op("cvt.rmi.f32.f32", operands);
    case OpKind::Ceil: return math.op("cvt.rpi.f32.f32", operands);
    default: TILEC_UNREACHABLE();
  }
}

}  // namespace tilec::gpu
