#include "sim/simulator.h"

#include <fmt/core.h>

#include "sim/machine/block.h"
#include "sim/machine/scheduler.h"

namespace tilec::sim {
namespace {

const Function& find_entry(const Program& program, std::string_view name) {
  for (const Function& function : program.functions) {
    if (function.is_entry && function.is_defined && function.name == name) return function;
  }
  throw LaunchError(fmt::format("the PTX has no entry named `{}`", name));
}

/// The most shared memory that a block can have.
uint32_t shared_memory_limit(int capability) {
  if (capability == 80 || capability == 87) return 163 << 10;
  return (capability > 80 && capability < 90) || capability >= 120 ? 99 << 10 : 227 << 10;
}

std::string format_extents(const std::array<uint32_t, 3>& extents) {
  return fmt::format("({}, {}, {})", extents[0], extents[1], extents[2]);
}

void check_launch(const Program& program, const Function& entry, const Launch& launch) {
  if (launch.parameters.size() != entry.parameters.size()) {
    throw LaunchError(fmt::format("{} takes {} parameters, and was given {}", entry.name, entry.parameters.size(),
                                  launch.parameters.size()));
  }
  const auto& [x, y, z] = launch.block;
  if (x > 1024 || y > 1024 || z > 64 || x * y * z == 0 || x * y * z > entry.max_threads) {
    throw LaunchError(fmt::format("{} takes blocks of 1 to {} threads, and was given {}", entry.name, entry.max_threads,
                                  format_extents(launch.block)));
  }
  if (entry.required_block[0] != 0 && entry.required_block != launch.block) {
    throw LaunchError(fmt::format("{} needs blocks of {} threads, and was given {}", entry.name,
                                  format_extents(entry.required_block), format_extents(launch.block)));
  }
  if (launch.grid[0] > INT32_MAX || launch.grid[1] > UINT16_MAX || launch.grid[2] > UINT16_MAX) {
    throw LaunchError(fmt::format("the grid {} is past the limit of {}", format_extents(launch.grid),
                                  format_extents({INT32_MAX, UINT16_MAX, UINT16_MAX})));
  }
  const int64_t shared_bytes = int64_t{program.dynamic_shared_start} - kSharedBase + launch.shared_bytes;
  if (const int64_t limit = shared_memory_limit(program.capability); shared_bytes > limit) {
    throw OutOfResources("shared memory", shared_bytes, limit);
  }
}

}  // namespace

std::string_view name_of(FaultKind kind) {
  switch (kind) {
    case FaultKind::SharedRace: return "shared-race";
    case FaultKind::GlobalRace: return "race";
    case FaultKind::BarrierDivergence: return "barrier-divergence";
    case FaultKind::OutOfBounds: return "out-of-bounds";
    case FaultKind::Misaligned: return "misaligned";
    case FaultKind::Uninitialized: return "uninitialized";
    case FaultKind::Deadlock: return "deadlock";
    case FaultKind::MissingWait: return "missing-wait";
    case FaultKind::MissingFence: return "missing-fence";
    case FaultKind::Assertion: return "assertion";
    case FaultKind::InvalidOperand: return "invalid-operand";
  }
  TILEC_UNREACHABLE();
}

Module::Module(std::string_view ptx, std::vector<SourceFilePtr> sources)
    : program_(parse_program(std::string(ptx), std::move(sources))) {}

std::vector<std::string> Module::entries() const {
  std::vector<std::string> names;
  for (const Function& function : program_->functions) {
    if (function.is_entry && function.is_defined) names.emplace_back(function.name);
  }
  return names;
}

std::vector<uint32_t> Module::parameter_sizes(std::string_view entry) const {
  std::vector<uint32_t> sizes;
  for (const Slot& slot : find_entry(*program_, entry).parameters) sizes.push_back(slot.size);
  return sizes;
}

void Module::run(std::string_view entry, const Launch& launch) const {
  const Function& function = find_entry(*program_, entry);
  check_launch(*program_, function, launch);
  Grid grid(*program_, function, launch);
  run_grid(grid);
}

}  // namespace tilec::sim
