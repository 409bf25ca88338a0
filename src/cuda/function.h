#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "cuda/capture.h"
#include "cuda/driver.h"

namespace tilec::cuda {

/// A kernel that is loaded into one context. It is never unloaded, because a graph that captured a launch of it may be
/// replayed at any later time.
struct Function {
  Context context = nullptr;
  FunctionHandle handle = nullptr;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  int registers = 0;
  int local_bytes = 0;  ///< For each thread: spills and stack.
  int max_threads = 0;

  bool is_cooperative = false;
  bool starts_early = false;   ///< It may start before the launch ahead of it has finished, as the user asked.
  bool awaits_launch = false;  ///< It waits for that launch before its first access. See launch_overlapping.

  /// `parameters` has a pointer to the bytes of each parameter. With `follows_own`, the launch ahead is one of tilec's.
  Status launch(const std::array<int32_t, 3>& grid, Stream stream, void** parameters, bool follows_own = false) const {
    int is_capturing = 0;
    if (awaits_launch && stream != nullptr) driver().cuStreamIsCapturing(stream, &is_capturing);
    if (is_capturing == 0) return enqueue(grid, stream, parameters, starts_early || (awaits_launch && follows_own));
    return launch_overlapping(stream, [&] { return enqueue(grid, stream, parameters, starts_early); });
  }

  Status enqueue(const std::array<int32_t, 3>& grid, Stream stream, void** parameters, bool is_early) const {
    const auto side = [&](int axis) { return static_cast<unsigned>(grid[axis]); };
    if (!is_cooperative && !is_early)
      return driver().cuLaunchKernel(handle, side(0), side(1), side(2), threads, 1, 1, shared_bytes, stream, parameters,
                                     nullptr);
    LaunchAttribute attribute{is_cooperative ? LaunchAttribute::kCooperative : LaunchAttribute::kStartsEarly, {1}};
    const LaunchConfig config{{side(0), side(1), side(2)}, {threads, 1, 1}, shared_bytes, stream, &attribute, 1};
    return driver().cuLaunchKernelEx(&config, handle, parameters, nullptr);
  }
};

/// Loads `entry` from a cubin or from PTX into the current context, ready for blocks of this size. Gives nothing if the
/// driver does not take this code, as when a newer toolkit made it. Throws OutOfResources if such a block does not fit
/// the GPU.
std::optional<Function> load_function(const std::string& code, const std::string& entry, int threads, int shared_bytes);

}  // namespace tilec::cuda
