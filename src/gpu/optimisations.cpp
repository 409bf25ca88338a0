#include "gpu/optimisations.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "support/error.h"

namespace tilec::gpu {
namespace {

constexpr std::string_view kNames[] = {
#define TILEC_NAME(name, text) text,
    TILEC_OPTIMISATIONS(TILEC_NAME)
#undef TILEC_NAME
};

}  // namespace

std::string_view name_of(Optimisation one) { return kNames[static_cast<int>(one)]; }

Optimisations Optimisations::without(std::string_view names) {
  std::string spaced(names);
  std::ranges::replace(spaced, ',', ' ');
  std::istringstream words(spaced);
  Optimisations result;
  for (std::string name; words >> name;) {
    const auto* found = std::ranges::find(kNames, name);
    if (name == "all") {
      result.off_ = ~uint64_t{0};
    } else if (found != std::end(kNames)) {
      result.turn_off(static_cast<Optimisation>(found - kNames));
    } else {
      throw LaunchError(
          fmt::format("no optimisation is called '{}': choose all, or among {}", name, without("all").to_string()));
    }
  }
  return result;
}

std::string Optimisations::to_string() const {
  std::string text;
  for (size_t i = 0; i < std::size(kNames); ++i) {
    if (!has(static_cast<Optimisation>(i))) text += (text.empty() ? "" : ",") + std::string(kNames[i]);
  }
  return text;
}

}  // namespace tilec::gpu
