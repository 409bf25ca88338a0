#pragma once

#include <optional>

#include "analysis/facts.h"
#include "gpu/compile.h"

namespace tilec::gpu {

LaunchValue launch_constant(int64_t value);
std::optional<int64_t> constant_of(const LaunchValue& value);
/// Folds constants. `step` is Add, Sub, Mul or Div.
LaunchValue combine(LaunchValue::Step step, LaunchValue left, const LaunchValue& right);

/// Works out what the launcher can know of a kernel's integers and pointers.
class AffineAnalysis {
 public:
  AffineAnalysis(const ir::Function& function, const analysis::FactTable& facts) : function_(function), facts_(facts) {}

  /// The value of a scalar, or of a tile filled with one, if it depends on the kernel's arguments alone.
  std::optional<LaunchValue> at_launch(ir::Value value) const { return at_launch(value, kDepth); }

  /// How much a tile grows when index bit `bit` is set, if that is the same everywhere and known at launch.
  /// Pointers count in bytes.
  std::optional<LaunchValue> step(ir::Value tile, uint32_t bit) const { return step(tile, bit, kDepth); }

  /// The stride of a tile along `axis`, if its steps there are those of one stride.
  std::optional<LaunchValue> stride(ir::Value tile, int axis) const;

 private:
  /// Bounds the search, which follows shared operands more than once.
  static constexpr int kDepth = 14;

  std::optional<LaunchValue> at_launch(ir::Value value, int depth) const;
  std::optional<LaunchValue> step(ir::Value tile, uint32_t bit, int depth) const;

  const ir::Function& function_;
  const analysis::FactTable& facts_;
};

}  // namespace tilec::gpu
