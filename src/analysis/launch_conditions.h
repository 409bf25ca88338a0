#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "analysis/range.h"
#include "analysis/shortcut.h"

namespace tilec::analysis {

/// Decides, from a launch's grid and arguments, which shortcuts hold in every program. It runs the scalar arithmetic
/// behind their conditions on ranges. One that depends on memory or on a carried value is never known to hold.
class LaunchConditions {
 public:
  LaunchConditions(const ir::Function& function, const std::vector<Shortcut>& shortcuts);

  bool empty() const { return conditions_.empty(); }

  /// A bit for each distinct condition that holds. `arguments` has the bits of each parameter.
  uint64_t evaluate(const std::array<int32_t, 3>& grid, std::span<const uint64_t> arguments) const {
    return conditions_.empty() ? 0 : run(grid, arguments);
  }

  /// How many of the shortcuts a launch decides.
  size_t size() const { return shortcuts_.size(); }
  bool all_hold(const std::array<int32_t, 3>& grid, std::span<const uint64_t> arguments) const {
    return static_cast<size_t>(std::popcount(evaluate(grid, arguments))) == conditions_.size();
  }

  /// Takes, in a clone of the function, the shortcuts whose conditions are among `holding`.
  void apply(ir::Function& clone, uint64_t holding) const;

 private:
  static constexpr size_t kMostSteps = 256;
  static constexpr size_t kMostConditions = 64;

  struct Step {
    enum class Kind : uint8_t { Constant, Parameter, ProgramId, NumPrograms, Rule, Either, Index };
    Kind kind = Kind::Constant;
    RangeRule rule;
    /// Earlier steps; or a constant's bounds, a parameter's place and width, or an axis.
    int64_t left = 0;
    int64_t right = 0;

    auto operator<=>(const Step&) const = default;
  };
  struct Condition {
    Shortcut::Kind kind;
    int64_t index;
    int64_t limit;
    bool inclusive;
    bool operator==(const Condition&) const = default;
  };
  class Compiler;

  uint64_t run(const std::array<int32_t, 3>& grid, std::span<const uint64_t> arguments) const;

  std::vector<Step> steps_;
  std::vector<Condition> conditions_;
  std::vector<std::pair<Shortcut, size_t>> shortcuts_;  ///< Each with the place of its condition.
};

}  // namespace tilec::analysis
