#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "ir/function.h"

namespace tilec::cpu {

class Observer;
class Plan;

/// A live allocation of host memory. Storages may overlap, repeat and come in any order.
struct Storage {
  uint64_t address = 0;
  uint64_t bytes = 0;
};

/// A tile's shape, and its elements in row-major order.
using Inspected = std::pair<ir::Shape, std::string>;

/// Everything that one launch needs. The callbacks are optional and are never called two at a time. All but `poll`
/// may be called from a worker thread. An exception from one ends the launch and is rethrown by Kernel::launch.
struct Launch {
  std::array<int32_t, 3> grid{1, 1, 1};
  /// One for each parameter: an address, or a number's bit pattern in the low bits (the rest are ignored).
  std::span<const uint64_t> arguments;
  /// The whole allocations behind the pointer arguments. Outside every storage, loads give zero and stores are dropped.
  std::span<const Storage> storages;
  /// Every live storage that the host knows of. Called at most once, when an address is in none of `storages`, which
  /// happens with tables of pointers.
  std::function<std::vector<Storage>()> more_storages;
  /// Called on the launching thread about every 50 ms. It cancels the launch by throwing.
  std::function<void()> poll;
  /// Takes whole lines of `tl.device_print`. The default is standard output.
  std::function<void(std::string_view)> print;
  /// Takes one report for each source line that strayed outside memory, once for each Kernel. The default is standard
  /// error.
  std::function<void(std::string_view)> warn;
  /// Takes the text of an Inspect, the elements of each operand and the program's id. A kernel that has one runs its
  /// programs in order, on the launching thread.
  std::function<void(std::string_view, std::span<const Inspected>, const std::array<int32_t, 3>&)> inspect;
  /// 0 is one for each core that the process may use. Short launches stay on the launching thread.
  int threads = 0;
  /// Sees every operation, for the sanitizer and the profile. See observer.h.
  Observer* observer = nullptr;
};

/// A function made ready to run on the CPU. Any number of threads may launch it at once.
class Kernel {
 public:
  /// Copies `function`, which is as the front end left it. Throws CompileError for a libdevice function or inline PTX
  /// that cannot run here.
  explicit Kernel(const ir::Function& function);
  Kernel(Kernel&&) noexcept;
  Kernel& operator=(Kernel&&) noexcept;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel();

  const ir::Function& function() const;

  /// Runs every program of the grid and returns when all have ended. Throws ExecutionError, at the source line, for a
  /// failed assertion, an invalid descriptor or a deadlock.
  void launch(const Launch& launch) const;

  /// The numbers of the probes that have run since the last call. See probes.h.
  std::vector<uint32_t> take_probes() const;

 private:
  std::unique_ptr<Plan> plan_;
};

}  // namespace tilec::cpu
