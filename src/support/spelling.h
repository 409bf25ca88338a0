#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilec {

/// "did you mean 'load'?" for the candidate that `name` is most likely a slip for, or empty if none is close.
std::string did_you_mean(std::string_view name, const std::vector<std::string>& candidates);

}  // namespace tilec
