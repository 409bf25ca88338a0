#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tilec::sim {

/// The type suffixes of PTX. The order is that of the table in types.cpp.
enum class Type : uint8_t {
  Pred,
  B8,
  B16,
  B32,
  B64,
  U8,
  U16,
  U32,
  U64,
  S8,
  S16,
  S32,
  S64,
  F16,
  BF16,
  TF32,
  F32,
  F64,
  E4M3,
  E5M2,
  E2M1,
  F16x2,
  BF16x2,
  E4M3x2,
  E5M2x2,
  E2M1x2,
};

/// The type with this name, given without its dot.
std::optional<Type> type_named(std::string_view name);

std::string_view name_of(Type type);

/// The width of a whole value; 1 for a predicate.
int bits_of(Type type);

/// The type of each half of a pair such as f16x2; any other type is its own element.
Type element_of(Type type);

inline int bytes_of(Type type) { return bits_of(type) / 8; }
constexpr bool is_signed(Type type) { return type >= Type::S8 && type <= Type::S64; }
constexpr bool is_integer(Type type) { return type >= Type::B8 && type <= Type::S64; }
constexpr bool is_float(Type type) { return type >= Type::F16; }
constexpr bool is_pair(Type type) { return type >= Type::F16x2; }

/// Constant memory counts as global, and the parameters of a `.func` as local.
enum class Space : uint8_t { Generic, Global, Shared, Local, Param };

/// In the order of the suffixes rn, rz, rm, rp and rna.
enum class Round : uint8_t { NearestEven, TowardZero, Down, Up, NearestAway };

}  // namespace tilec::sim
