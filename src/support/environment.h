#pragma once

#include <optional>

namespace tilec {

/// An environment variable, or null if it is unset or empty.
const char* variable(const char* name);

/// A variable that turns something on or off. As in Triton, 1, true, on, yes and y mean on, and any other text off.
std::optional<bool> switch_variable(const char* name);

inline bool is_on(const char* name) { return switch_variable(name).value_or(false); }

}  // namespace tilec
