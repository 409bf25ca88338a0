#include "cuda/driver.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>

#include "cuda/toolkit.h"
#include "support/error.h"

namespace tilec::cuda {
namespace {

constexpr Status kStubLibrary = 34;
constexpr Status kNoDevice = 100;

std::string describe(const Driver& api, Status status) {
  const char* name = nullptr;
  const char* text = nullptr;
  api.cuGetErrorName(status, &name);
  api.cuGetErrorString(status, &text);
  return name != nullptr && text != nullptr ? fmt::format("{} ({})", text, name) : fmt::format("error {}", status);
}

/// The outcome of the process's one attempt to start the driver.
struct Attempt {
  Driver api;
  std::string problem;  ///< Empty on success.
  bool gpu_present = false;

  Attempt() { problem = start(); }

  std::string start() {
    const char* chosen = std::getenv("TILEC_LIBCUDA");
    const SharedLibrary library(dlopen(chosen != nullptr ? chosen : "libcuda.so.1", RTLD_LAZY));
    if (!library) return fmt::format("no NVIDIA driver is installed ({})", dlerror());

    std::string missing;
#define TILEC_FIND(name, suffix, ...) \
  if (!library.find(api.name, #name suffix)) missing = #name;
    TILEC_DRIVER_FUNCTIONS(TILEC_FIND)
#undef TILEC_FIND
    Status (*get_version)(int*) = nullptr;
    if (!library.find(get_version, "cuDriverGetVersion") || api.cuInit == nullptr || api.cuGetErrorName == nullptr ||
        api.cuGetErrorString == nullptr) {
      return "the library that was opened as the NVIDIA driver is something else";
    }

    const Status status = api.cuInit(0);
    if (status == kStubLibrary) return "no NVIDIA driver is installed (libcuda is the toolkit's stub)";
    if (status == kNoDevice) return "the NVIDIA driver sees no GPU (CUDA_VISIBLE_DEVICES may hide them)";
    gpu_present = true;
    if (status != kSuccess) return "the NVIDIA driver failed to start: " + describe(api, status);
    get_version(&api.version);
    if (api.version < kOldestDriver) {
      return fmt::format("the NVIDIA driver is too old: it supports CUDA {}, and tilec needs {} (driver 525) or later",
                         version_text(api.version), version_text(kOldestDriver));
    }
    if (!missing.empty()) return "the NVIDIA driver lacks the function " + missing;
    api.cuDeviceGetCount(&api.device_count);
    gpu_present = api.device_count > 0;
    return gpu_present ? "" : "the NVIDIA driver sees no GPU";
  }
};

const Attempt& attempt() {
  static const Attempt kOnly;
  return kOnly;
}

}  // namespace

bool gpu_present() { return attempt().gpu_present; }

bool driver_usable() { return attempt().problem.empty(); }

const Driver& start_driver() {
  const Attempt& outcome = attempt();
  if (!outcome.problem.empty()) {
    throw LaunchError("cannot use a GPU: " + outcome.problem)
        .with_help("to run on the CPU instead, use `tilec run --device cpu` or set TILEC_DEVICE=cpu");
  }
  return outcome.api;
}

void fail(Status status, const std::string& doing) {
  throw LaunchError(fmt::format("CUDA failed while {}: {}", doing, describe(driver(), status)));
}

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

}  // namespace tilec::cuda
