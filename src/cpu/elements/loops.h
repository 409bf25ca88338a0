#pragma once

#include <cstddef>

#include "ir/function.h"

namespace tilec::cpu {

/// Computes `count` elements of an elementwise operation from a dense array for each operand. The result may be the
/// first operand's own array.
using ElementLoop = void (*)(void* result, const void* const* operands, size_t count);

// The loop of each family of operations, for the types that `op` has. Every instruction set gives the same bits.

/// Integer arithmetic, CmpI, Select and AddPtr.
ElementLoop integer_loop(const ir::Function& function, const ir::Op& op);
/// Float arithmetic, CmpF and the core maths functions.
ElementLoop float_loop(const ir::Function& function, const ir::Op& op);
ElementLoop conversion_loop(const ir::Function& function, const ir::Op& op);

/// Between two different float types.
ElementLoop float_conversion(ir::Scalar from, ir::Scalar to, Rounding rounding = Rounding::NearestEven);

}  // namespace tilec::cpu
