#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "gpu/compile.h"

namespace tilec::gpu {

/// The body of a libdevice wrapper in `module`, as an instruction template whose operands are the result and then the
/// arguments. None if it is long, calls on, or needs a stack.
///
/// The assembler leaves most calls as calls, and a tile's elements then go through them one after another.
std::optional<std::string> inline_template(std::string_view module, const LibdeviceFunction& function);

}  // namespace tilec::gpu
