#include "ir/attributes.h"

namespace tilec::ir {

#define TILEC_SPELLINGS(Enum, ...)                              \
  std::span<const std::string_view> spellings(Enum) {           \
    static constexpr std::string_view kNames[] = {__VA_ARGS__}; \
    return kNames;                                              \
  }

TILEC_SPELLINGS(Predicate, "eq", "ne", "lt", "le", "gt", "ge", "lt.u", "le.u", "gt.u", "ge.u")
TILEC_SPELLINGS(Rounding, "rn", "rz")
TILEC_SPELLINGS(AtomicKind, "add", "fadd", "min.s", "min.u", "max.s", "max.u", "and", "or", "xor", "xchg", "fmin",
                "fmax", "load", "store")
TILEC_SPELLINGS(Semantics, "relaxed", "acquire", "release", "acq_rel")
TILEC_SPELLINGS(Scope, "gpu", "cta", "sys")
TILEC_SPELLINGS(CacheModifier, "none", "ca", "cg", "cs", "cv", "wb", "wt")
TILEC_SPELLINGS(Eviction, "evict_normal", "evict_first", "evict_last")
TILEC_SPELLINGS(Precision, "ieee", "tf32", "tf32x3", "bf16x3", "bf16x6")
TILEC_SPELLINGS(Padding, "zero", "nan")
TILEC_SPELLINGS(HintKind, "multiple_of", "max_contiguous", "max_constancy", "im2col")

#undef TILEC_SPELLINGS

}  // namespace tilec::ir
