#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "frontend/host.h"

// The few modules outside the user's files that the native host has a model of: triton (or tilec), math, itertools
// and typing.

namespace tilec::frontend {

/// One of those modules, or a function in one.
struct Known final : Foreign {
  explicit Known(std::string path) : path(std::move(path)) {}
  std::string repr() const override { return path; }

  std::string path;  ///< Such as "triton.jit".
};

/// The path of a Known, or nothing.
std::string_view known_path(const Value& value);

/// What a dotted path such as "math.pi" or "tilec.language.extra" names, if it is known.
std::optional<Value> known_member(std::string_view path);

Value call_known(Host& host, std::string_view path, const CallArguments& arguments);

/// An error for something that only Python could do.
CompileError needs_python(std::string_view what);

}  // namespace tilec::frontend
