#pragma once

// Runs PTX text on the CPU. It is strict where hardware is merely lucky; docs/simulator.md lists what it reports.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.h"

namespace tilec::sim {

struct Program;
class Fault;

/// Host memory that a kernel may touch. Global addresses are host addresses.
struct MemoryRange {
  uint64_t address = 0;
  uint64_t size = 0;
  std::string name;  ///< For reports: the argument's name. May be empty.
  bool writable = true;
};

struct Launch {
  std::array<uint32_t, 3> grid{1, 1, 1};
  std::array<uint32_t, 3> block{1, 1, 1};
  uint32_t shared_bytes = 0;  ///< Dynamic shared memory.
  /// One pointer to the bytes of each parameter, as cuLaunchKernel takes them.
  std::span<const void* const> parameters;
  /// All the global memory that exists. Ranges may overlap; an access must lie inside one.
  std::vector<MemoryRange> memory;
  /// Optional. Asked, from any thread but one at a time, about an address that is outside `memory`.
  std::function<std::optional<MemoryRange>(uint64_t address)> find_memory;
  /// Optional. Called on the launching thread every few milliseconds. To cancel, it throws: `run` stops every block and
  /// lets the exception through.
  std::function<void()> poll;
  /// Receives what the kernel prints, on the launching thread. By default it goes to standard output.
  std::function<void(std::string_view)> print;
  /// Optional. With it, a shared-memory race does not end the launch. It is called once for each pair of instructions
  /// that race, from any thread but one at a time.
  std::function<void(const Fault&)> on_race;
  /// Set to look for races on global memory too, outside these ranges. It takes `on_race`, and one host thread.
  std::optional<std::vector<MemoryRange>> never_written;
  bool is_one_warp_of_many = false;   ///< Barriers then wait for nobody.
  bool zeroes_shared_memory = false;  ///< Otherwise it starts undefined.
  int threads = 0;                    ///< Host threads to use; 0 means one for each core.
};

enum class FaultKind : uint8_t {
  SharedRace,         ///< Two accesses to a shared byte, one a write, that nothing orders.
  GlobalRace,         ///< The same for a global byte.
  BarrierDivergence,  ///< A barrier or a warp-wide instruction that only some of its threads reach.
  OutOfBounds,
  Misaligned,
  Uninitialized,  ///< A value that nothing has written decides a store, an address or a branch.
  Deadlock,
  MissingWait,   ///< An operand of asynchronous work is touched before a wait covers that work.
  MissingFence,  ///< A proxy fence or wgmma.fence is needed.
  Assertion,     ///< A failed assertion, or `trap`.
  InvalidOperand,
};

/// The name that reports use, such as "shared-race" or "barrier-divergence".
std::string_view name_of(FaultKind kind);

/// What the simulator throws when a kernel misbehaves. It points at the `.loc` line; notes give the PTX.
class Fault : public ErrorKind<Fault, ExecutionError> {
 public:
  Fault(FaultKind kind, SourceLocation where, std::string message, std::array<uint32_t, 3> block)
      : ErrorKind(std::move(where), std::move(message)), kind_(kind), block_(block) {}

  FaultKind kind() const { return kind_; }
  const std::array<uint32_t, 3>& block() const { return block_; }

  SourceLocation earlier_access;  ///< For a race.

 private:
  FaultKind kind_;
  std::array<uint32_t, 3> block_;
};

/// Each shape, type, swizzle and other field of Blackwell's tensor-core instructions that has run in this process since
/// the last call. Tests hold the compiler to those that Triton's PTX has exercised.
std::vector<std::string> take_blackwell_forms();

/// A parsed and decoded PTX module. Cheap to copy, and safe to run from many threads at once.
class Module {
 public:
  /// Throws ExecutionError, naming it, at the first instruction or directive that is malformed or unknown.
  /// Reports quote source text from `sources` where a path matches a `.file`, and otherwise from the file on disk.
  explicit Module(std::string_view ptx, std::vector<SourceFilePtr> sources = {});

  /// The names of the `.entry` functions, in order.
  std::vector<std::string> entries() const;

  /// The size in bytes of each parameter of an entry. Throws LaunchError if there is no such entry.
  std::vector<uint32_t> parameter_sizes(std::string_view entry) const;

  /// Runs the grid to its end. Throws LaunchError for a launch that the driver would refuse, and Fault for the first
  /// thing that the kernel does wrong.
  void run(std::string_view entry, const Launch& launch) const;

 private:
  std::shared_ptr<const Program> program_;
};

}  // namespace tilec::sim
