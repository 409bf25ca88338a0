#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "check/coverage.h"
#include "cuda/device.h"
#include "runtime/settings.h"

namespace tilec::runtime {

/// Records which statements of one kernel have run, on whichever device it targets.
class Coverage {
 public:
  /// Puts probes in `function`. Gives null if the front end did not mark it for coverage.
  static std::unique_ptr<Coverage> instrument(ir::Function& function, Device device);

  Coverage(const ir::Function& function, std::vector<check::CoverageEvent> events, Device device);

  /// What to compile to PTX. For a GPU or the simulator it takes flags() as an extra parameter.
  const ir::Function& gpu_function() const { return gpu_function_; }
  /// The address of the probes' flags, in the current context for a GPU. It stays where it is.
  uint64_t& flags();
  size_t flag_count() const { return host_flags_.size(); }

  /// What has happened since the last call. `probes` are those that the CPU executor ran.
  std::vector<check::CoverageEvent> take_events(const std::vector<uint32_t>& probes);

 private:
  struct GpuFlags {
    std::unique_ptr<cuda::Buffer> buffer;
    uint64_t address = 0;
  };

  ir::Function gpu_function_;
  std::vector<check::CoverageEvent> events_;
  Device device_;
  std::vector<uint8_t> host_flags_;
  uint64_t host_address_;
  std::mutex mutex_;
  std::map<cuda::Context, GpuFlags> gpu_flags_;
};

}  // namespace tilec::runtime
