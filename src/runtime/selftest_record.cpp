#include "runtime/selftest_record.h"

#include <fmt/core.h>

#include <atomic>

#include "cuda/survey.h"
#include "runtime/files.h"

namespace tilec::runtime {

std::string selftest_record(const std::string& cache_folder, const cuda::Device& gpu) {
  const std::string key = fmt::format("{} {} {}", gpu.name, cuda::driver_version(), build_identity());
  return fmt::format("{}/selftest-{:016x}.json", cache_folder, checksum(key));
}

bool uses_blackwell_code(const Destination& target, const Settings& settings) {
  if (settings.blackwell_code) return *settings.blackwell_code;
  if (target.device != Device::Cuda) return target.device == Device::Sim;
  bool has_passed = false;
  for (int ordinal = 0; ordinal < cuda::device_count(); ++ordinal) {
    const cuda::Device& gpu = cuda::device(ordinal);
    if (gpu.capability != target.gpu_capability) continue;
    has_passed = read_file(selftest_record(settings.cache_folder, gpu)).has_value();
    if (has_passed) continue;
    static std::atomic<bool> has_said = false;
    if (!has_said.exchange(true)) {
      fmt::print(
          stderr,
          "tilec: note: kernels on this {} use its older, slower instructions until `tilec selftest` has passed\n",
          gpu.name);
    }
    break;
  }
  return has_passed;
}

}  // namespace tilec::runtime
