#pragma once

#include <cstdint>
#include <optional>

#include "ir/function.h"

namespace tilec::passes {

/// The bit pattern of every element of `op`'s result, if its operands are constants and the answer is exact.
std::optional<uint64_t> fold_constant(const ir::Function& function, const ir::Op& op);

/// An existing value that equals `op`'s result, as `x` does for `x + 0`, or none. Constants stand on the right.
ir::Value fold_identity(const ir::Function& function, const ir::Op& op);

/// How often a For runs, if its bounds are constants.
std::optional<int64_t> constant_trip_count(const ir::Function& function, const ir::Op& loop);

}  // namespace tilec::passes
