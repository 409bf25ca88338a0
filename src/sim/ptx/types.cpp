#include "sim/ptx/types.h"

#include <array>

namespace tilec::sim {
namespace {

struct TypeInfo {
  std::string_view name;
  int bits;
};

constexpr std::array<TypeInfo, 26> kTypes{{
    {"pred", 1},   {"b8", 8},      {"b16", 16},    {"b32", 32},    {"b64", 64},   {"u8", 8},   {"u16", 16},
    {"u32", 32},   {"u64", 64},    {"s8", 8},      {"s16", 16},    {"s32", 32},   {"s64", 64}, {"f16", 16},
    {"bf16", 16},  {"tf32", 32},   {"f32", 32},    {"f64", 64},    {"e4m3", 8},   {"e5m2", 8}, {"e2m1", 4},
    {"f16x2", 32}, {"bf16x2", 32}, {"e4m3x2", 16}, {"e5m2x2", 16}, {"e2m1x2", 8},
}};

}  // namespace

std::optional<Type> type_named(std::string_view name) {
  for (size_t index = 0; index < kTypes.size(); ++index) {
    if (kTypes[index].name == name) return static_cast<Type>(index);
  }
  return std::nullopt;
}

std::string_view name_of(Type type) { return kTypes[static_cast<size_t>(type)].name; }

int bits_of(Type type) { return kTypes[static_cast<size_t>(type)].bits; }

Type element_of(Type type) {
  switch (type) {
    case Type::F16x2: return Type::F16;
    case Type::BF16x2: return Type::BF16;
    case Type::E4M3x2: return Type::E4M3;
    case Type::E5M2x2: return Type::E5M2;
    case Type::E2M1x2: return Type::E2M1;
    default: return type;
  }
}

}  // namespace tilec::sim
