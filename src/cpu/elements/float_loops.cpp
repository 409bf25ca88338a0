#include <cmath>
#include <limits>

#include "cpu/elements/float_math.h"
#include "cpu/elements/loop_builder.h"

namespace tilec::cpu {
namespace {

using ir::OpKind;
using ir::Predicate;

// How each float type is stored and computed. A sum or product of 16-bit floats rounds to the same value by way of f32.

template <class F>
struct Native {
  using Stored = F;
  using Bits = BitsOf<F>;
  static F read(F value) { return value; }
  static F write(F value) { return value; }
  static F fused(F a, F b, F c) { return std::fma(a, b, c); }
};

struct Half {
  using Stored = uint16_t;
  using Bits = uint16_t;
  static float read(uint16_t bits) { return f16_to_float(bits); }
  static uint16_t write(float value) { return float_to_f16(value); }
  static uint16_t fused(double a, double b, double c) { return encode_float(a * b + c, kF16); }
};

struct Brain {
  using Stored = uint16_t;
  using Bits = uint16_t;
  static float read(uint16_t bits) { return bf16_to_float(bits); }
  static uint16_t write(float value) { return float_to_bf16(value); }
  static uint16_t fused(double a, double b, double c) { return encode_float(a * b + c, kBF16); }
};

template <class F, class T = typename F::Stored>
ElementLoop compare_loop(Predicate predicate) {
  constexpr bool kTuned = sizeof(T) == 4;
  switch (predicate) {
    case Predicate::Eq: return loop_of<kTuned>([](T a, T b) -> uint8_t { return F::read(a) == F::read(b); });
    case Predicate::Ne: return loop_of<kTuned>([](T a, T b) -> uint8_t { return F::read(a) != F::read(b); });
    case Predicate::Lt: return loop_of<kTuned>([](T a, T b) -> uint8_t { return F::read(a) < F::read(b); });
    case Predicate::Le: return loop_of<kTuned>([](T a, T b) -> uint8_t { return F::read(a) <= F::read(b); });
    case Predicate::Gt: return loop_of<kTuned>([](T a, T b) -> uint8_t { return F::read(a) > F::read(b); });
    case Predicate::Ge: return loop_of<kTuned>([](T a, T b) -> uint8_t { return F::read(a) >= F::read(b); });
    default: TILEC_UNREACHABLE();
  }
}

template <class T>
ElementLoop math_loop(OpKind kind) {
  constexpr bool kSingle = sizeof(T) == 4;
  if constexpr (kSingle) {
    if (kind == OpKind::Exp) return loop_of([](T a) { return exp_f32(a); });
    if (kind == OpKind::Exp2) return loop_of([](T a) { return exp2_f32(a); });
    if (kind == OpKind::Erf) return loop_of([](T a) { return erf_f32(a); });
  } else {
    if (kind == OpKind::Exp) return loop_of<false>([](T a) { return std::exp(a); });
    if (kind == OpKind::Exp2) return loop_of<false>([](T a) { return std::exp2(a); });
    if (kind == OpKind::Erf) return loop_of<false>([](T a) { return std::erf(a); });
  }
  switch (kind) {
    case OpKind::FDiv:
    case OpKind::FDivRn: return loop_of<kSingle>([](T a, T b) { return a / b; });
    case OpKind::FRem: return loop_of<false>([](T a, T b) { return std::fmod(a, b); });
    case OpKind::Log: return loop_of<false>([](T a) { return std::log(a); });
    case OpKind::Log2: return loop_of<false>([](T a) { return std::log2(a); });
    case OpKind::Sin: return loop_of<false>([](T a) { return std::sin(a); });
    case OpKind::Cos: return loop_of<false>([](T a) { return std::cos(a); });
    case OpKind::Sqrt:
    case OpKind::SqrtRn: return loop_of<kSingle>([](T a) { return std::sqrt(a); });
    case OpKind::Rsqrt: return loop_of<kSingle>([](T a) { return 1 / std::sqrt(a); });
    case OpKind::Floor: return loop_of<kSingle>([](T a) { return std::floor(a); });
    case OpKind::Ceil: return loop_of<kSingle>([](T a) { return std::ceil(a); });
    default: TILEC_UNREACHABLE();
  }
}

/// `value`, or NaN if `a` or `b` is one.
template <class T>
T unless_nan(T a, T b, T value) {
  return std::isunordered(a, b) ? std::numeric_limits<T>::quiet_NaN() : value;
}

template <class F, class T = typename F::Stored>
ElementLoop arithmetic_loop(const ir::Op& op) {
  using Bits = typename F::Bits;
  constexpr Bits kSign = Bits{1} << (8 * sizeof(T) - 1);
  constexpr bool kSingle = sizeof(T) == 4;
  constexpr bool kCommon = sizeof(T) <= 4;
  switch (op.kind) {
    case OpKind::FAdd: return loop_of<kCommon>([](T a, T b) { return F::write(F::read(a) + F::read(b)); });
    case OpKind::FSub: return loop_of<kCommon>([](T a, T b) { return F::write(F::read(a) - F::read(b)); });
    case OpKind::FMul: return loop_of<kCommon>([](T a, T b) { return F::write(F::read(a) * F::read(b)); });
    case OpKind::Fma:
      return loop_of<sizeof(T) >= 4>([](T a, T b, T c) { return F::fused(F::read(a), F::read(b), F::read(c)); });
    case OpKind::FNeg: return loop_of<false>([](Bits a) -> Bits { return a ^ kSign; });
    case OpKind::FAbs: return loop_of<false>([](Bits a) -> Bits { return a & ~kSign; });
    case OpKind::FMin: return loop_of<kSingle>([](T a, T b) { return F::write(min_number(F::read(a), F::read(b))); });
    case OpKind::FMax: return loop_of<kSingle>([](T a, T b) { return F::write(max_number(F::read(a), F::read(b))); });
    case OpKind::FMinNan:
      return loop_of<false>(
          [](T a, T b) { return F::write(unless_nan(F::read(a), F::read(b), min_number(F::read(a), F::read(b)))); });
    case OpKind::FMaxNan:
      return loop_of<false>(
          [](T a, T b) { return F::write(unless_nan(F::read(a), F::read(b), max_number(F::read(a), F::read(b)))); });
    case OpKind::CmpF: return compare_loop<F>(op.attributes.predicate);
    default: break;
  }
  if constexpr (std::is_floating_point_v<T>) return math_loop<T>(op.kind);
  TILEC_UNREACHABLE();
}

}  // namespace

ElementLoop float_loop(const ir::Function& function, const ir::Op& op) {
  switch (function.type(op.operands[0]).scalar) {
    case ir::Scalar::F16: return arithmetic_loop<Half>(op);
    case ir::Scalar::BF16: return arithmetic_loop<Brain>(op);
    case ir::Scalar::F32: return arithmetic_loop<Native<float>>(op);
    case ir::Scalar::F64: return arithmetic_loop<Native<double>>(op);
    default: TILEC_UNREACHABLE();
  }
}

}  // namespace tilec::cpu
