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
#include "runtime/settings.h"

namespace tilec::sim {
struct Launch;
}

namespace tilec::runtime {

using Grid = std::array<int32_t, 3>;

/// Throws LaunchError if a side is negative or more than a GPU takes. The limits are the same on every device, so that
/// a test on the CPU finds the fault.
Grid checked_grid(const std::array<int64_t, 3>& sides, const std::string& kernel);

/// What the front end must be told for a kernel that will be compiled like this.
frontend::Options lowering_options(const Target& target, const KernelOptions& options, const Settings& settings);

/// One specialisation of a kernel, from its tile IR to its launch. Each later stage is made when it is first needed.
/// Any number of threads may use it at once.
class Executable {
 public:
  Executable(ir::Function function, const KernelOptions& options, const Target& target, Settings settings);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable();

  const ir::Function& function() const { return function_; }
  const KernelOptions& options() const { return options_; }
  const Target& target() const { return target_; }

  /// The name of the cache entry for the target, which identifies the code. It compiles nothing.
  std::string id() const;

  /// Does all the compiling that a launch on the target needs. Without it, the first launch does.
  void prepare(cuda::Assembler assembler = cuda::Assembler::Driver);

  /// The build that reaches at least `stage`, on any device: machine code can be looked at with no GPU. If the latest
  /// launch had to do without tensor maps, it is the build that ran then.
  const Build& build(Stage stage);

  const cpu::Kernel& cpu_kernel();

  /// The kernel in the current context. Only for Device::Cuda.
  const cuda::Function& load(const cuda::ActiveContext& gpu);

  /// Queues a launch on `stream` in the current context. `values` has one for each parameter. An empty grid does
  /// nothing.
  void launch(const cuda::ActiveContext& gpu, const Grid& grid, cuda::Stream stream, std::span<const uint64_t> values);

  /// Runs to the end on the CPU executor or in the simulator, whichever is the target. A thread-level kernel always
  /// takes the simulator.
  void launch(const cpu::Launch& launch);
  /// Only where the simulator is the target. `adjust` may set its options.
  void simulate(const cpu::Launch& launch, const std::function<void(sim::Launch&)>& adjust = {});

  /// What has run since the last call, if the function was lowered for coverage.
  std::vector<check::CoverageEvent> take_coverage();

 private:
  class Variant;
  class Parameters;

  Stage last_stage() const;
  Variant& variant(Stage stage, bool use_tensor_maps = true);
  /// The variant that can run with these values, and its parameters.
  Variant& bind(std::span<const uint64_t> values, Parameters& parameters);

  ir::Function function_;
  KernelOptions options_;
  Target target_;
  Settings settings_;
  std::unique_ptr<Coverage> coverage_;
  std::array<std::unique_ptr<Variant>, 4> variants_;  ///< One for each stage, and the last again with no tensor maps.
  std::atomic<bool> fell_back_ = false;
  std::mutex cpu_mutex_;
  std::unique_ptr<cpu::Kernel> cpu_kernel_;
};

}  // namespace tilec::runtime
