#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tilec::gpu {

// Everything that only makes a kernel faster, by the name that TILEC_DISABLE takes. Any of them may be off.
#define TILEC_OPTIMISATIONS(X)           \
  X(LaunchFacts, "launch-facts")         \
  X(CarryOffsets, "carry-offsets")       \
  X(Idioms, "idioms")                    \
  X(ShortLoops, "short-loops")           \
  X(HoistInvariants, "hoist-invariants") \
  X(LongRows, "long-rows")               \
  X(MaskEdges, "mask-edges")             \
  X(SplitPrograms, "split-programs")     \
  X(FastPaths, "fast-paths")             \
  X(AdvanceLoads, "advance-loads")       \
  X(BatchLoads, "batch-loads")           \
  X(PrefetchLoads, "prefetch-loads")     \
  X(ProgramOrder, "program-order")       \
  X(Persistence, "persistence")          \
  X(FlattenScalings, "flatten-scalings") \
  X(Vectors, "vectors")                  \
  X(Wgmma, "wgmma")                      \
  X(TensorMemory, "tensor-memory")       \
  X(BlockScales, "block-scales")         \
  X(AsyncLoads, "async-loads")           \
  X(CopyEngine, "copy-engine")           \
  X(RowGather, "row-gather")             \
  X(Rings, "rings")                      \
  X(ResizeRings, "resize-rings")         \
  X(RunningDots, "running-dots")         \
  X(ProducerWarp, "producer-warp")       \
  X(Turns, "turns")                      \
  X(DependentLaunch, "dependent-launch")

enum class Optimisation : uint8_t {
#define TILEC_ENUMERATOR(name, text) name,
  TILEC_OPTIMISATIONS(TILEC_ENUMERATOR)
#undef TILEC_ENUMERATOR
};

std::string_view name_of(Optimisation one);

/// Those that are on, which by default is all.
class Optimisations {
 public:
  /// Takes names with commas between, or "all". Throws LaunchError, listing the names, for one that it does not know.
  static Optimisations without(std::string_view names);

  bool has(Optimisation one) const { return (off_ >> static_cast<int>(one) & 1) == 0; }
  void turn_off(Optimisation one) { off_ |= uint64_t{1} << static_cast<int>(one); }
  void keep_only(Optimisations others) { off_ |= others.off_; }
  /// The names of those that are off.
  std::string to_string() const;

 private:
  uint64_t off_ = 0;
};

}  // namespace tilec::gpu
