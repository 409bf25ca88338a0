#include "support/spelling.h"

#include <algorithm>
#include <cctype>
#include <numeric>

namespace tilec {
namespace {

/// The edits between two names, where swapping neighbours is one and changing case is none.
size_t distance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i])) == std::tolower(static_cast<unsigned char>(b[j]));
  };
  std::vector rows(a.size() + 1, std::vector<size_t>(b.size() + 1));
  std::iota(rows[0].begin(), rows[0].end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    rows[i][0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      rows[i][j] =
          std::min({rows[i - 1][j] + 1, rows[i][j - 1] + 1, rows[i - 1][j - 1] + (same(i - 1, j - 1) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i - 1, j - 2) && same(i - 2, j - 1))
        rows[i][j] = std::min(rows[i][j], rows[i - 2][j - 2] + 1);
    }
  }
  return rows[a.size()][b.size()];
}

}  // namespace

std::string did_you_mean(std::string_view name, const std::vector<std::string>& candidates) {
  constexpr size_t kLongestName = 100;
  if (name.size() > kLongestName) return {};
  std::pair<size_t, std::string_view> best(std::min(name.size(), (name.size() + 5) / 3), {});
  for (const std::string& candidate : candidates) {
    if (candidate != name && candidate.size() <= kLongestName)
      best = std::min(best, {distance(name, candidate), candidate});
  }
  return best.second.empty() ? std::string() : "did you mean '" + std::string(best.second) + "'?";
}

}  // namespace tilec
