#pragma once

#include <fmt/core.h>

#include "support/error.h"

namespace tilec::frontend {

CompileError formatted_error(fmt::string_view format, fmt::format_args arguments);

/// An error with no location. On its way out, the evaluator adds the user's line and the chain of calls.
template <class... Arguments>
CompileError error(fmt::format_string<const Arguments&...> format, const Arguments&... arguments) {
  return formatted_error(format, fmt::make_format_args(arguments...));
}

}  // namespace tilec::frontend
