#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "cuda/assembler.h"
#include "cuda/device.h"
#include "gpu/optimisations.h"
#include "ir/attributes.h"

namespace tilec::runtime {

/// The version, and a hash of the compiler's sources.
const char* build_identity();

enum class Device : uint8_t { Cuda, Cpu, Sim };

std::string_view name_of(Device device);
/// These throw LaunchError, listing the choices, for a name that they do not know.
Device parse_device(std::string_view name);
/// Takes "sm_90", "sm_90a", "sm90" or "90", and gives the compute capability.
int parse_architecture(std::string_view name);
/// A GPU's own, or for one that tilec does not know, the latest before it whose PTX runs on later GPUs.
int capability_to_compile_for(int native);
/// What TRITON_OVERRIDE_ARCH names. It stands in for the GPU's own architecture.
std::optional<int> overridden_architecture();
ir::Precision parse_precision(std::string_view name);

/// What a kernel is compiled for.
struct Destination {
  Device device = Device::Cpu;
  int capability = 90;      ///< Of the PTX, and what the kernel's source is told.
  int gpu_capability = 90;  ///< Of the machine code. It is higher when older PTX runs on a newer GPU.

  uint64_t key() const { return static_cast<uint64_t>(device) | capability << 8 | gpu_capability << 20; }
};

/// Where a launch from the calling thread goes.
struct Placement {
  Destination target;
  cuda::ActiveContext gpu;  ///< Only for Device::Cuda.
};

/// The user's choice of where kernels run.
struct Selection {
  Device device = Device::Cpu;
  int capability = 0;  ///< 0 is the current GPU's, or 90 without one.

  /// TILEC_DEVICE, else the CPU under TRITON_INTERPRET, else a GPU if the machine has one; and TILEC_ARCH, else
  /// TRITON_OVERRIDE_ARCH. Only `for_launch` may it start the driver, which is the quicker way to look for a GPU.
  static Selection from_environment(bool for_launch = true);

  /// Throws LaunchError if a GPU is chosen and the current one cannot run such code.
  Placement place() const;
  /// The target that `place` would give. It starts neither the driver nor a context.
  Destination target() const;
};

struct Build;

enum class BuildEvent : uint8_t { Built, Loading, Loaded };

/// Everything else that the environment decides. It is read afresh for each new kernel, on the launching thread.
struct Settings {
  std::string cache_folder;                ///< Empty if there is nowhere to keep a cache.
  int64_t cache_limit = int64_t{2} << 30;  ///< In bytes; 0 is none.
  bool always_compile = false;             ///< Ignore what the cache holds.
  bool require_cache = false;              ///< A miss is an error.
  bool debug = false;
  bool print_autotuning = false;
  bool stores_tuning = true;
  bool prints_passes = false;
  gpu::Optimisations optimisations;
  std::optional<bool> blackwell_code;  ///< If set, it stands in for `tilec selftest`.
  std::optional<ir::Precision> default_dot_precision;
  std::optional<cuda::Assembler> assembler;
  cuda::AssemblerOptions assembler_options;
  /// Optional. It is called with no lock held, and may throw to stop a load.
  std::function<void(BuildEvent, const Build&)> observer;

  /// For code that another launcher will start, with the signature's parameters and `32 * num_warps` threads.
  void stand_alone();
  /// Puts these, which are separated by white space, in place of the options for ptxas.
  void set_ptxas_options(const std::string& text);

  static Settings from_environment();
};

/// The launch options that shape a kernel's GPU code or its launch.
struct KernelOptions {
  int num_warps = 4;
  int num_stages = 3;
  int max_registers = 0;
  bool fuse_multiply_add = true;
  bool flush_subnormals = true;
  bool cooperative = false;
  std::optional<int> num_threads;  ///< Set for a thread-level kernel, and only then.
  bool is_dependent = false;       ///< The launch may start early, and the kernel's own code waits where it must.
  int least_shared_bytes = 0;
  int num_ctas = 1;       ///< How many blocks should share a program, if it can be split.
  bool is_alone = false;  ///< See gpu::Options. The launcher sets it.

  /// The default of `num_threads`.
  int threads_of_warps() const { return 32 * std::clamp(num_warps, 1, 32); }
  /// Throws for a value that no GPU takes.
  void validate() const;
};

}  // namespace tilec::runtime
