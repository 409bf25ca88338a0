#include "cpu/executor.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "cpu/plan.h"
#include "cpu/scheduler.h"

namespace tilec::cpu {

Kernel::Kernel(const ir::Function& function) : plan_(std::make_unique<Plan>(function)) {}
Kernel::Kernel(Kernel&&) noexcept = default;
Kernel& Kernel::operator=(Kernel&&) noexcept = default;
Kernel::~Kernel() = default;

const ir::Function& Kernel::function() const { return plan_->function; }

void Kernel::launch(const Launch& launch) const {
  const size_t parameters = function().parameters().size();
  if (launch.arguments.size() != parameters) {
    throw LaunchError(
        fmt::format("kernel {} takes {} arguments, got {}", function().name(), parameters, launch.arguments.size()));
  }
  const auto [x, y, z] = launch.grid;
  if (std::ranges::min(launch.grid) < 0 || __int128_t{x} * y * z > int64_t{1} << 62) {
    throw LaunchError(fmt::format("cannot launch kernel {} on a grid of ({}, {}, {})", function().name(), x, y, z));
  }
  run_grid(*plan_, launch);
}

std::vector<uint32_t> Kernel::take_probes() const {
  std::vector<uint32_t> probes;
  for (uint32_t probe = 0; probe < plan_->probe_flags.size(); ++probe) {
    if (std::atomic_ref(plan_->probe_flags[probe]).exchange(0, std::memory_order_relaxed) != 0) probes.push_back(probe);
  }
  return probes;
}

}  // namespace tilec::cpu
