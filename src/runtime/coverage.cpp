#include "runtime/coverage.h"

#include <algorithm>

namespace tilec::runtime {

std::unique_ptr<Coverage> Coverage::instrument(ir::Function& function, Device device) {
  std::vector<check::CoverageEvent> events = check::place_probes(function);
  return events.empty() ? nullptr : std::make_unique<Coverage>(function, std::move(events), device);
}

Coverage::Coverage(const ir::Function& function, std::vector<check::CoverageEvent> events, Device device)
    : gpu_function_(device == Device::Cpu ? check::without_probes(function) : check::with_probes_as_stores(function)),
      events_(std::move(events)),
      device_(device),
      host_flags_(events_.back().probe + 1),
      host_address_(reinterpret_cast<uint64_t>(host_flags_.data())) {}

uint64_t& Coverage::flags() {
  if (device_ != Device::Cuda) return host_address_;
  const std::scoped_lock lock(mutex_);
  GpuFlags& flags = gpu_flags_[cuda::current_context().context];
  if (!flags.buffer) {
    const cuda::RelaxedCapture relaxed;
    flags.buffer = std::make_unique<cuda::Buffer>(flag_count());
    flags.address = flags.buffer->address();
    cuda::fill_zero(flags.address, flag_count(), nullptr);
    cuda::synchronize(nullptr);
  }
  return flags.address;
}

std::vector<check::CoverageEvent> Coverage::take_events(const std::vector<uint32_t>& probes) {
  const std::scoped_lock lock(mutex_);
  std::vector<uint8_t> has_run = host_flags_;
  std::ranges::fill(host_flags_, 0);
  for (const uint32_t probe : probes) has_run[probe] = 1;
  for (const auto& [context, flags] : gpu_flags_) {
    std::vector<uint8_t> on_gpu(flag_count());
    cuda::copy(reinterpret_cast<uint64_t>(on_gpu.data()), flags.address, on_gpu.size(), nullptr);
    cuda::fill_zero(flags.address, on_gpu.size(), nullptr);
    cuda::synchronize(nullptr);
    std::ranges::transform(has_run, on_gpu, has_run.begin(), std::bit_or<>());
  }
  std::vector<check::CoverageEvent> events;
  std::ranges::copy_if(events_, back_inserter(events), [&](const auto& event) { return has_run[event.probe] != 0; });
  return events;
}

}  // namespace tilec::runtime
