#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "cpu/executor.h"
#include "cuda/function.h"
#include "frontend/lower.h"
#include "runtime/build.h"
#include "runtime/coverage.h"
#include "runtime/growing_list.h"
#include "runtime/launch_facts.h"
#include "runtime/settings.h"
#include "runtime/winners.h"

namespace tilec::sim {
struct Launch;
}

namespace tilec::runtime {

using Grid = std::array<int32_t, 3>;

class Variant;

/// Throws LaunchError if the grid is more than a GPU takes. The limits are the same on every device, so that a test on
/// the CPU finds the fault. As in Triton, a side that is 0 or negative makes the grid empty, whatever the others are.
Grid checked_grid(const std::array<int64_t, 3>& sides, const std::string& kernel);

/// What the front end must be told for a kernel that will be compiled like this.
frontend::Options lowering_options(const Destination& target, const KernelOptions& options, const Settings& settings);

/// One specialisation of a kernel, from its tile IR to its launch. It has a version for each set of LaunchFacts that
/// launches have shown, and each stage of a version is made when it is first needed. What takes no launch refers to the
/// version that was last launched or expected, and before that to one that claims nothing.
///
/// Any number of threads may use it at once.
class Executable {
 public:
  Executable(ir::Function function, const KernelOptions& options, const Destination& target, Settings settings);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable();

  const ir::Function& function() const { return function_; }
  const KernelOptions& options() const { return options_; }
  const Destination& target() const { return target_; }

  /// The cache entry for the target, whose name identifies the code. It compiles nothing.
  CacheEntry cache_entry();
  std::string id() { return cache_entry().id(); }

  /// Selects the version that such a launch would take. `values` has one for each parameter.
  void expect(const Grid& grid, std::span<const uint64_t> values, Footprints footprints);
  /// Selects the version for small tensors that do not overlap, and keeps later launches to it wherever it is right:
  /// conditions on indices are then tested by the kernel. Call it before any launch.
  void expect_likeliest();
  void test_conditions_in_kernel() { guesses_ = true; }
  /// Call these before anything is built.
  void add_winner(const Winner& winner) { winners_.push_back(winner); }
  void observe(decltype(Settings::observer) observer) { settings_.observer = std::move(observer); }
  /// Whether the version depends on the grid.
  bool depends_on_grid() const { return analysis_.has_conditions(); }
  /// Whether a launch with these tensors has its indices widened to 64 bits.
  bool is_large(Footprints footprints) const { return analysis_.is_large(footprints); }

  std::vector<size_t> written_parameters() const { return analysis_.written_parameters(); }

  /// Throws OutOfResources if a GPU would refuse the launch that was last expected. It compiles only if that may be.
  void check_fits();

  /// Does all the compiling that a launch on the target needs. Without it, the first launch does.
  void prepare(cuda::Assembler assembler = cuda::Assembler::Driver);

  /// The build that reaches at least `stage`, on any device: machine code can be looked at with no GPU. If the latest
  /// launch had to do without tensor maps, it is the build that ran then.
  const Build& build(Stage stage);

  /// The function as it was written, but for the width of its indices.
  const cpu::Kernel& cpu_kernel(bool is_large);

  /// The kernel in the current context. Only for Device::Cuda.
  const cuda::Function& load(const cuda::ActiveContext& gpu);

  /// Queues a launch on `stream` in the current context. An empty grid does nothing.
  void launch(const cuda::ActiveContext& gpu, const Grid& grid, cuda::Stream stream, std::span<const uint64_t> values,
              Footprints footprints);

  /// Runs to the end on the CPU executor or in the simulator, whichever is the target. A thread-level kernel always
  /// takes the simulator.
  void launch(const cpu::Launch& launch, Footprints footprints);
  /// Only where the simulator is the target. `adjust` may set its options.
  void simulate(const cpu::Launch& launch, Footprints footprints, const std::function<void(sim::Launch&)>& adjust = {});

  /// What has run since the last call, if the function was lowered for coverage.
  std::vector<check::CoverageEvent> take_coverage();

 private:
  struct Folded;
  struct Version;
  class Parameters;

  /// Some of a grid's programs, by their numbers, and the version that runs them.
  struct Share {
    Version* version = nullptr;
    int64_t first = 0;
    int64_t count = 0;
  };

  Stage last_stage() const;
  int multiprocessors() const;
  bool surely_fits() const;
  const LaunchAnalysis& analysis(bool is_folded);
  Version& latest();
  Version& find_or_add(const LaunchFacts& facts);
  /// These also make it the latest.
  Version& version_for(const LaunchFacts& facts);
  Version& version_for(const Grid& grid, std::span<const uint64_t> values, Footprints footprints, int multiprocessors,
                       bool is_folded = false);
  int parts_for(const LaunchFacts& facts, int64_t wanted, const Grid& grid, std::span<const uint64_t> values) const;
  /// The programs that a persistent `version` should leave to a second launch, in parts. It may have no version.
  Share last_wave(const Version& version, const Grid& grid, std::span<const uint64_t> values, int multiprocessors);

  /// The variant that can run this share, and its parameters.
  Variant& bind(const Share& share, Grid grid, std::span<const uint64_t> values, int multiprocessors,
                Parameters& parameters);
  /// Calls `run(variant, parameters, is_second)` for the one or two launches that make up this one.
  template <class Run>
  void for_each_launch(Grid grid, std::span<const uint64_t> values, Footprints footprints, int multiprocessors,
                       const Run& run);
  void simulate(Variant& chosen, Parameters& parameters, const cpu::Launch& launch,
                const std::function<void(sim::Launch&)>& adjust);

  ir::Function function_;
  KernelOptions options_;
  Destination target_;
  Settings settings_;
  std::unique_ptr<Coverage> coverage_;
  LaunchAnalysis analysis_;
  std::unique_ptr<Folded> folded_;
  std::once_flag folds_;

  std::vector<Winner> winners_;
  std::atomic<bool> guesses_ = false;
  std::mutex mutex_;
  GrowingList<Version> versions_;
  std::atomic<Version*> latest_ = nullptr;
  std::array<std::unique_ptr<cpu::Kernel>, 2> cpu_kernels_;  ///< With indices as written, and widened.
};

}  // namespace tilec::runtime
