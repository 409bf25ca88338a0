#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/narrow_float.h"

namespace tilec::ir {

/// How the text of an Assume starts if it marks the use of a name whose value a run-time branch dropped.
inline constexpr std::string_view kDroppedValue = "dropped: ";

/// Lt to Ge are signed on integers.
enum class Predicate : uint8_t { Eq, Ne, Lt, Le, Gt, Ge, LtU, LeU, GtU, GeU };
enum class AtomicKind : uint8_t { Add, FAdd, MinS, MinU, MaxS, MaxU, And, Or, Xor, Xchg, FMin, FMax, Load, Store };
enum class Semantics : uint8_t { Relaxed, Acquire, Release, AcqRel };
enum class Scope : uint8_t { Gpu, Cta, Sys };
enum class CacheModifier : uint8_t { None, Ca, Cg, Cs, Cv, Wb, Wt };
enum class Eviction : uint8_t { Normal, First, Last };
enum class Precision : uint8_t { Ieee, Tf32, Tf32x3, Bf16x3, Bf16x6 };
enum class Padding : uint8_t { Zero, Nan };
enum class HintKind : uint8_t { MultipleOf, MaxContiguous, MaxConstancy, Im2col };

/// The names of an enumeration's values in the text form, in order. The argument only selects the enumeration.
std::span<const std::string_view> spellings(Predicate);
std::span<const std::string_view> spellings(Rounding);
std::span<const std::string_view> spellings(AtomicKind);
std::span<const std::string_view> spellings(Semantics);
std::span<const std::string_view> spellings(Scope);
std::span<const std::string_view> spellings(CacheModifier);
std::span<const std::string_view> spellings(Eviction);
std::span<const std::string_view> spellings(Precision);
std::span<const std::string_view> spellings(Padding);
std::span<const std::string_view> spellings(HintKind);

template <class Enum>
std::string_view spelling(Enum value) {
  return spellings(value)[static_cast<size_t>(value)];
}

// Type and name of each attribute. ops.def says which operations read which; the rest keep their zero default.
#define TILEC_ATTRIBUTES(X) \
  X(uint64_t, bits)         \
  X(int, axis)              \
  X(std::vector<int>, dims) \
  X(Predicate, predicate)   \
  X(Rounding, rounding)     \
  X(AtomicKind, atomic)     \
  X(Semantics, semantics)   \
  X(Scope, scope)           \
  X(CacheModifier, cache)   \
  X(Eviction, eviction)     \
  X(Precision, precision)   \
  X(Padding, padding)       \
  X(HintKind, hint)         \
  X(bool, is_volatile)      \
  X(bool, ends_batch)       \
  X(bool, is_descriptor)    \
  X(bool, is_unsigned)      \
  X(bool, non_negative)     \
  X(bool, is_short)         \
  X(bool, reverse)          \
  X(bool, hex)              \
  X(bool, has_roles)        \
  X(int, num_stages)        \
  X(int, unroll)            \
  X(int, imprecise_k)       \
  X(int, pack)              \
  X(std::string, text)      \
  X(std::string, constraints)

/// The compile-time parameters of an operation.
struct Attributes {
#define TILEC_FIELD(type, name) type name{};
  TILEC_ATTRIBUTES(TILEC_FIELD)
#undef TILEC_FIELD

  bool operator==(const Attributes&) const = default;
};

}  // namespace tilec::ir
