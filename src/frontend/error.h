#pragma once

#include <fmt/core.h>

#include "support/error.h"

namespace tilec::frontend {

CompileError unlocated_error(std::string message);

/// An error with no location. On its way out, the evaluator adds the user's line and the chain of calls.
template <class... Arguments>
CompileError error(fmt::format_string<const Arguments&...> format, const Arguments&... arguments) {
  return unlocated_error(fmt::format(format, arguments...));
}

}  // namespace tilec::frontend
