#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tilec::ir {

enum class OpKind : uint8_t {
#define TILEC_OP(name, ...) name,
#include "ir/ops.def"
};

enum Trait : uint16_t {
  Pure = 1 << 0,         ///< The results depend on the operands alone, and computing them cannot fault.
  Elementwise = 1 << 1,  ///< Each result element depends on the operand elements at its own position.
  Commutative = 1 << 2,  ///< The two operands may swap.
  Costly = 1 << 3,       ///< Worth moving between threads rather than computing twice.
  ReadsGlobal = 1 << 4,
  WritesGlobal = 1 << 5,
  Observable = 1 << 6,   ///< Has an effect other than on memory.
  Structured = 1 << 7,   ///< Control flow, whose effects are those of its regions.
  ThreadLevel = 1 << 8,  ///< Only in a thread-level kernel.
};

/// One row of ops.def.
struct OpInfo {
  std::string_view spelling;
  int min_operands;
  int max_operands;
  unsigned traits;
};

const OpInfo& info(OpKind kind);
std::optional<OpKind> op_named(std::string_view spelling);

inline bool has_trait(OpKind kind, unsigned any_of) { return (info(kind).traits & any_of) != 0; }

/// Of integers; remainders count too.
constexpr bool is_division(OpKind kind) { return kind >= OpKind::DivS && kind <= OpKind::RemU; }

}  // namespace tilec::ir
