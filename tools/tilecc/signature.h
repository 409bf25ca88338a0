#pragma once

#include <string_view>
#include <vector>

#include "frontend/lower.h"
#include "frontend/native_host.h"
#include "runtime/footprint.h"

namespace tilec::aot {

struct Signature {
  std::vector<frontend::Argument> arguments;
  /// For each pointer or descriptor, a footprint that meets the others and spans as the entry promises.
  std::vector<runtime::Footprint> footprints;
};

/// Reads a signature in the syntax of Triton's ahead-of-time tool, with an entry for each parameter:
///
///     *fp32  i64                  a type
///     *fp32:16  i32:16            one whose address or value is a multiple of 16, or of another power of two
///     i32:1  1024  0.5            a constant; also True, False, None, 'text', and a dtype as in tl.float16
///     tensordesc<fp16[64,64]>     a tensor descriptor and its block
///     *fp32:16:noalias            a pointer or descriptor whose memory no other argument names
///     *fp32:large                 one that may span 2^31 elements or more
///
/// Trailing parameters with defaults may be left out. Throws Error, naming the parameter, for an entry that is wrong.
Signature parse_signature(std::string_view text, const frontend::NativeKernel& kernel);

/// A number, True, False, None or a quoted string.
std::optional<frontend::Value> parse_constant(std::string_view text);

/// Splits at the commas that are outside brackets and quotes, and trims each part.
std::vector<std::string_view> split_list(std::string_view text);

}  // namespace tilec::aot
