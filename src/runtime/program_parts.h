#pragma once

// A launch of a few large programs leaves multiprocessors idle, and so does the last wave of a longer one. Several
// blocks then share each of those programs. See gpu::split_programs.

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "analysis/launch_conditions.h"
#include "ir/function.h"

namespace tilec::runtime {

/// Knows into how many parts the programs of one function can be split, where its arguments do not overlap.
class ProgramParts {
 public:
  explicit ProgramParts(const ir::Function& function);

  bool is_possible() const { return most_ > 1; }
  /// The greatest power of two, up to `wanted`, that this launch allows.
  int at_most(int64_t wanted, const std::array<int32_t, 3>& grid, std::span<const uint64_t> values) const;

 private:
  int most_ = 1;
  /// A store in a loop may reach, in a later iteration, what another part has written. These hold if none has one.
  std::optional<analysis::LaunchConditions> single_trips_;
};

}  // namespace tilec::runtime
