#include <algorithm>
#include <type_traits>

#include "cpu/elements/loop_builder.h"

namespace tilec::cpu {
namespace {

using ir::OpKind;
using ir::Predicate;

template <class U>
ElementLoop division_loop(OpKind kind) {
  using S = std::make_signed_t<U>;
  // A zero divisor gives all ones as the quotient and the dividend as the remainder.
  constexpr auto kQuotient = [](S a, S b) -> U {
    const bool special = b == 0 || b == -1;
    const S divisor = special ? 1 : b;
    // Doubles divide 32-bit integers exactly, and a vector at a time.
    using Divided = std::conditional_t<sizeof(S) == 4, double, S>;
    const auto quotient = static_cast<S>(static_cast<Divided>(a) / static_cast<Divided>(divisor));
    return b == 0 ? U(-1) : (b == -1 ? U(U(0) - U(a)) : U(quotient));
  };
  using Quotient = decltype(kQuotient);
  using Wide = std::common_type_t<U, unsigned>;
  switch (kind) {
    case OpKind::DivS: return loop_of<sizeof(U) == 4>(kQuotient);
    case OpKind::RemS:
      return loop_of<sizeof(U) == 4>([](S a, S b) -> U { return U(a) - Wide{Quotient{}(a, b)} * U(b); });
    case OpKind::DivU: return loop_of<false>([](U a, U b) -> U { return b == 0 ? U(-1) : a / b; });
    case OpKind::RemU: return loop_of<false>([](U a, U b) -> U { return b == 0 ? a : a % b; });
    default: TILEC_UNREACHABLE();
  }
}

template <class U>
ElementLoop arithmetic_loop(OpKind kind) {
  using S = std::make_signed_t<U>;
  using Wide = std::common_type_t<U, unsigned>;
  using Double = std::conditional_t<sizeof(U) == 8, __uint128_t, uint64_t>;
  constexpr bool kWord = sizeof(U) >= 4;
  constexpr bool kInt = sizeof(U) == 4;
  constexpr U kBits = 8 * sizeof(U);
  switch (kind) {
    case OpKind::Add: return loop_of<kWord>([](U a, U b) -> U { return a + b; });
    case OpKind::Sub: return loop_of<kInt>([](U a, U b) -> U { return a - b; });
    case OpKind::Mul: return loop_of<kWord>([](U a, U b) -> U { return Wide{a} * b; });
    case OpKind::MulHiU: return loop_of<kInt>([](U a, U b) -> U { return static_cast<U>((Double{a} * b) >> kBits); });
    case OpKind::And: return loop_of<kInt>([](U a, U b) -> U { return a & b; });
    case OpKind::Or: return loop_of<kInt>([](U a, U b) -> U { return a | b; });
    case OpKind::Xor: return loop_of<kInt>([](U a, U b) -> U { return a ^ b; });
    case OpKind::Shl: return loop_of<kInt>([](U a, U b) -> U { return b < kBits ? Wide{a} << b : 0; });
    case OpKind::ShrU: return loop_of<kInt>([](U a, U b) -> U { return b < kBits ? a >> b : 0; });
    case OpKind::ShrS: return loop_of<kInt>([](S a, U b) -> S { return a >> (b < kBits ? b : kBits - 1); });
    case OpKind::MinS: return loop_of<kInt>([](S a, S b) -> S { return a < b ? a : b; });
    case OpKind::MaxS: return loop_of<kInt>([](S a, S b) -> S { return a > b ? a : b; });
    case OpKind::MinU: return loop_of<false>([](U a, U b) -> U { return a < b ? a : b; });
    case OpKind::MaxU: return loop_of<false>([](U a, U b) -> U { return a > b ? a : b; });
    case OpKind::AbsS: return loop_of<false>([](S a) -> U { return a < 0 ? U(0) - U(a) : U(a); });
    default: return division_loop<U>(kind);
  }
}

/// Read as signed, true is -1.
ElementLoop boolean_loop(OpKind kind) {
  using B = uint8_t;
  switch (kind) {
    case OpKind::Add:
    case OpKind::Sub:
    case OpKind::Xor: return arithmetic_loop<B>(OpKind::Xor);
    case OpKind::Mul:
    case OpKind::And:
    case OpKind::MinU:
    case OpKind::MaxS: return arithmetic_loop<B>(OpKind::And);
    case OpKind::Or:
    case OpKind::MaxU:
    case OpKind::MinS: return arithmetic_loop<B>(OpKind::Or);
    case OpKind::Shl:
    case OpKind::ShrU: return loop_of<false>([](B a, B b) -> B { return a & ~b; });
    case OpKind::DivS:
    case OpKind::DivU:
    case OpKind::ShrS:
    case OpKind::AbsS: return loop_of<false>([](B a) -> B { return a; });
    case OpKind::RemS:
    case OpKind::RemU:
    case OpKind::MulHiU: return loop_of<false>([](B) -> B { return 0; });
    default: TILEC_UNREACHABLE();
  }
}

template <class U>
ElementLoop compare_loop(Predicate predicate) {
  using S = std::make_signed_t<U>;
  constexpr bool kWord = sizeof(U) >= 4;
  switch (predicate) {
    case Predicate::Eq: return loop_of<kWord>([](U a, U b) -> uint8_t { return a == b; });
    case Predicate::Ne: return loop_of<kWord>([](U a, U b) -> uint8_t { return a != b; });
    case Predicate::Lt: return loop_of<kWord>([](S a, S b) -> uint8_t { return a < b; });
    case Predicate::Le: return loop_of<kWord>([](S a, S b) -> uint8_t { return a <= b; });
    case Predicate::Gt: return loop_of<kWord>([](S a, S b) -> uint8_t { return a > b; });
    case Predicate::Ge: return loop_of<kWord>([](S a, S b) -> uint8_t { return a >= b; });
    case Predicate::LtU: return loop_of<false>([](U a, U b) -> uint8_t { return a < b; });
    case Predicate::LeU: return loop_of<false>([](U a, U b) -> uint8_t { return a <= b; });
    case Predicate::GtU: return loop_of<false>([](U a, U b) -> uint8_t { return a > b; });
    case Predicate::GeU: return loop_of<false>([](U a, U b) -> uint8_t { return a >= b; });
  }
  TILEC_UNREACHABLE();
}

/// The predicate on bytes 0 and 1 that agrees with `predicate` on the one-bit numbers 0 and -1.
Predicate on_boolean_bytes(Predicate predicate) {
  switch (predicate) {
    case Predicate::Lt: return Predicate::GtU;
    case Predicate::Le: return Predicate::GeU;
    case Predicate::Gt: return Predicate::LtU;
    case Predicate::Ge: return Predicate::LeU;
    default: return predicate;
  }
}

template <class Pointee>
ElementLoop add_ptr_loop(int offset_bytes) {
  if (offset_bytes == 4) return loop_of([](uint64_t a, int32_t b) -> uint64_t { return a + b * sizeof(Pointee); });
  return loop_of<false>([](uint64_t a, uint64_t b) -> uint64_t { return a + b * sizeof(Pointee); });
}

}  // namespace

ElementLoop integer_loop(const ir::Function& function, const ir::Op& op) {
  const ir::Type& type = function.type(op.operands.back());
  if (op.kind == OpKind::AddPtr) {
    return with_unsigned(ir::byte_width(function.type(op.result()).scalar),
                         [&]<class U>(U) { return add_ptr_loop<U>(type.bytes()); });
  }
  return with_unsigned(type.bytes(), [&]<class U>(U) {
    if (op.kind == OpKind::Select) return loop_of([](uint8_t pick, U a, U b) -> U { return pick != 0 ? a : b; });
    if (op.kind == OpKind::CmpI) {
      return compare_loop<U>(type.is_bool() ? on_boolean_bytes(op.attributes.predicate) : op.attributes.predicate);
    }
    return type.is_bool() ? boolean_loop(op.kind) : arithmetic_loop<U>(op.kind);
  });
}

}  // namespace tilec::cpu
