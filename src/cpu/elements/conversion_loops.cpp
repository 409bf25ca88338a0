#include <cmath>
#include <limits>
#include <type_traits>

#include "cpu/elements/half_conversions.h"
#include "cpu/elements/loop_builder.h"

namespace tilec::cpu {
namespace {

using ir::OpKind;
using ir::Scalar;

template <Scalar kScalar>
using Stored = std::conditional_t<
    kScalar == Scalar::F64, double,
    std::conditional_t<kScalar == Scalar::F32, float, std::conditional_t<ir::is_fp8(kScalar), uint8_t, uint16_t>>>;

template <Scalar kScalar>
using ScalarTag = std::integral_constant<Scalar, kScalar>;

template <class Visit>
ElementLoop with_float(Scalar scalar, const Visit& visit) {
  switch (scalar) {
    case Scalar::F8E4M3: return visit(ScalarTag<Scalar::F8E4M3>{});
    case Scalar::F8E5M2: return visit(ScalarTag<Scalar::F8E5M2>{});
    case Scalar::F16: return visit(ScalarTag<Scalar::F16>{});
    case Scalar::BF16: return visit(ScalarTag<Scalar::BF16>{});
    case Scalar::F32: return visit(ScalarTag<Scalar::F32>{});
    default: return visit(ScalarTag<Scalar::F64>{});
  }
}

/// Exact. An e5m2 is the upper byte of an f16, and an e4m3 is an f16 with 8 less in its exponent.
template <Scalar kScalar>
auto widen(Stored<kScalar> value) {
  if constexpr (kScalar == Scalar::F8E4M3) {
    const float scaled = f16_to_float(static_cast<uint16_t>((value & 0x7F) << 7 | (value & 0x80) << 8)) * 256;
    return (value & 0x7F) == 0x7F ? std::numeric_limits<float>::quiet_NaN() : scaled;
  } else if constexpr (kScalar == Scalar::F8E5M2) {
    return f16_to_float(static_cast<uint16_t>(value << 8));
  } else if constexpr (kScalar == Scalar::F16) {
    return f16_to_float(value);
  } else if constexpr (kScalar == Scalar::BF16) {
    return bf16_to_float(value);
  } else {
    return value;
  }
}

/// Rounds to nearest even and saturates.
template <int kMantissaBits, uint32_t kBias, uint32_t kLargest>
uint8_t float_to_fp8(float value) {
  constexpr int kDropped = 23 - kMantissaBits;
  // A float whose last bit is worth the smallest subnormal, so that adding it rounds to one.
  constexpr uint32_t kSubnormalShift = (128 - kBias + kDropped) << 23;
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  const uint32_t subnormal =
      std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + std::bit_cast<float>(kSubnormalShift)) -
      kSubnormalShift;
  const uint32_t half = (1U << (kDropped - 1)) - 1 + ((magnitude >> kDropped) & 1);
  const uint32_t normal = (magnitude - ((127 - kBias) << 23) + half) >> kDropped;
  const uint32_t rounded = magnitude < ((128 - kBias) << 23) ? subnormal : normal;
  const uint32_t result = (rounded > kLargest ? kLargest : rounded) | ((bits >> 24) & 0x80);
  return static_cast<uint8_t>(magnitude > 0x7F800000 ? 0x7F : result);
}

template <Scalar kScalar, class F>
Stored<kScalar> narrow(F value) {
  if constexpr (kScalar == Scalar::F32 || kScalar == Scalar::F64) {
    return static_cast<Stored<kScalar>>(value);
  } else if constexpr (std::is_same_v<F, double>) {
    return static_cast<Stored<kScalar>>(ir::float_bits(kScalar, value));
  } else if constexpr (kScalar == Scalar::F8E4M3) {
    return float_to_fp8<3, 7, 0x7E>(value);
  } else if constexpr (kScalar == Scalar::F8E5M2) {
    return float_to_fp8<2, 15, 0x7B>(value);
  } else {
    return kScalar == Scalar::F16 ? float_to_f16(value) : float_to_bf16(value);
  }
}

template <Scalar kFrom, Scalar kTo>
ElementLoop float_to_float_loop(Rounding rounding) {
  using From = Stored<kFrom>;
  if constexpr (kFrom == kTo) {
    TILEC_UNREACHABLE();
  } else {
    if constexpr (sizeof(Stored<kTo>) <= sizeof(From)) {
      using Bits = std::conditional_t<kTo == Scalar::F32, uint32_t, Stored<kTo>>;
      if (rounding == Rounding::TowardZero) {
        return loop_of<false>(
            [](From a) { return static_cast<Bits>(ir::float_bits(kTo, widen<kFrom>(a), Rounding::TowardZero)); });
      }
    }
    constexpr auto kIsTuned = [](Scalar narrow) { return narrow == Scalar::BF16 || ir::is_fp8(narrow); };
    constexpr bool kTuned = (kFrom == Scalar::F32 && kIsTuned(kTo)) || (kTo == Scalar::F32 && kIsTuned(kFrom));
    return loop_of<kTuned>([](From a) { return narrow<kTo>(widen<kFrom>(a)); });
  }
}

/// As the GPU does: it saturates, and has no result narrower than 16 bits. NaN becomes 0, or the top bit where either
/// type has 64 bits.
template <class F, class To>
ElementLoop float_to_int_loop() {
  using I = std::conditional_t<sizeof(To) == 1, std::conditional_t<std::is_signed_v<To>, int16_t, uint16_t>, To>;
  constexpr bool kTuned = sizeof(F) == 4 && std::is_same_v<I, int32_t>;
  return loop_of<kTuned>([](F a) {
    constexpr I kMin = std::numeric_limits<I>::min();
    constexpr I kMax = std::numeric_limits<I>::max();
    constexpr F kPastMax = static_cast<F>((kMax >> 1) + 1) * 2;
    const auto inside = static_cast<I>((a > static_cast<F>(kMin)) & (a < kPastMax) ? a : F{0});
    if constexpr (sizeof(F) == 8 || sizeof(I) == 8) {
      if (std::isnan(a)) return static_cast<To>(std::numeric_limits<std::make_signed_t<I>>::min());
    }
    return static_cast<To>(a >= kPastMax ? kMax : (a <= static_cast<F>(kMin) ? kMin : inside));
  });
}

template <class From, class To>
ElementLoop cast_loop() {
  constexpr bool kTuned = (sizeof(From) == 4 && sizeof(To) >= 4) || (sizeof(From) == 1 && sizeof(To) == 4);
  return loop_of<kTuned>([](From a) { return static_cast<To>(a); });
}

/// From an integer type, read as signed or not, to any type.
template <class To>
ElementLoop integer_source_loop(const ir::Type& from, bool is_signed) {
  if (from.is_bool() && is_signed) return loop_of<false>([](uint8_t a) { return static_cast<To>(-int{a}); });
  return with_unsigned(from.bytes(), [&]<class U>(U) {
    if constexpr (std::is_floating_point_v<To> || sizeof(To) > sizeof(U)) {
      if (is_signed) return cast_loop<std::make_signed_t<U>, To>();
    }
    return cast_loop<U, To>();
  });
}

}  // namespace

ElementLoop float_conversion(Scalar from, Scalar to, Rounding rounding) {
  if (from == Scalar::F16 && to == Scalar::F32 && native_half_widening() != nullptr) return native_half_widening();
  if (from == Scalar::F32 && to == Scalar::F16 && rounding == Rounding::NearestEven &&
      native_half_narrowing() != nullptr) {
    return native_half_narrowing();
  }
  return with_float(from, [&]<Scalar kFrom>(ScalarTag<kFrom>) {
    return with_float(to, [&]<Scalar kTo>(ScalarTag<kTo>) { return float_to_float_loop<kFrom, kTo>(rounding); });
  });
}

ElementLoop conversion_loop(const ir::Function& function, const ir::Op& op) {
  const ir::Type& from = function.type(op.operands[0]);
  const ir::Type& to = function.type(op.result());
  const bool is_signed = op.kind == OpKind::ExtS || op.kind == OpKind::SToFloat || op.kind == OpKind::FloatToS;
  switch (op.kind) {
    case OpKind::FConvert: return float_conversion(from.scalar, to.scalar, op.attributes.rounding);
    case OpKind::SToFloat:
    case OpKind::UToFloat:
      return to.bytes() == 4 ? integer_source_loop<float>(from, is_signed)
                             : integer_source_loop<double>(from, is_signed);
    case OpKind::FloatToS:
    case OpKind::FloatToU:
      return with_unsigned(to.bytes(), [&]<class U>(U) {
        using S = std::make_signed_t<U>;
        if (from.bytes() == 4) return is_signed ? float_to_int_loop<float, S>() : float_to_int_loop<float, U>();
        return is_signed ? float_to_int_loop<double, S>() : float_to_int_loop<double, U>();
      });
    default: break;
  }
  if (op.kind == OpKind::Trunc && to.is_bool()) {
    return with_unsigned(from.bytes(), []<class U>(U) { return loop_of<false>([](U a) -> uint8_t { return a & 1; }); });
  }
  return with_unsigned(to.bytes(), [&]<class U>(U) { return integer_source_loop<U>(from, is_signed); });
}

}  // namespace tilec::cpu
