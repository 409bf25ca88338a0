#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "ir/type.h"

namespace tilec::cpu {

/// A call of one of NVIDIA's libdevice functions. The types are i32, i64, f32 and f64.
struct LibdeviceSignature {
  std::string_view name;  ///< Without the `__nv_` prefix.
  std::vector<ir::Scalar> operands;
  ir::Scalar result = ir::Scalar::F32;
};

/// The bit patterns of one element of each operand, sign-extended.
using LibdeviceOperands = std::array<int64_t, 4>;

/// Returns the result's bit pattern.
using LibdeviceFunction = std::function<uint64_t(const LibdeviceOperands&)>;

/// The function on the host's maths library, or an empty one if the name is unknown.
LibdeviceFunction find_libdevice(const LibdeviceSignature& signature);

/// The part of find_libdevice for names that end in a rounding mode, such as `fadd_rz` and `float2int_ru`.
LibdeviceFunction find_rounding_libdevice(const LibdeviceSignature& signature);

}  // namespace tilec::cpu
