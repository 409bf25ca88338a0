#include "support/environment.h"

#include <strings.h>

#include <cstdlib>

namespace tilec {

const char* variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : nullptr;
}

std::optional<bool> switch_variable(const char* name) {
  const char* value = variable(name);
  if (value == nullptr) return std::nullopt;
  const auto is = [&](const char* word) { return strcasecmp(value, word) == 0; };
  return is("1") || is("true") || is("on") || is("yes") || is("y");
}

}  // namespace tilec
