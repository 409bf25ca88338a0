#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "ir/function.h"

namespace tilec::ir {

/// The text form, with values numbered in order of appearance:
///
///     kernel scale(%0: *f32 "x" divisible=16, %1: i32 "n" non_negative) {
///       %2 = constant {bits=1} : i32
///       %3 = for %2, %1, %2, %2 : i32 (%4: i32, %5: i32) {
///         %6 = add %4, %5 : i32  // scale.py:7
///         yield %6
///       }
///     }
///
/// Source lines are comments, written if `with_lines`. So is what `annotate` says of each result.
std::string print(const Function& function, bool with_lines = false,
                  const std::function<std::string(Value)>& annotate = {});

/// Reads the text form back and verifies it. Value names may be any word. Each operation's location is its line in
/// `text`, under the file name "<ir>". Throws CompileError on a syntax error.
Function parse(std::string_view text);

}  // namespace tilec::ir
