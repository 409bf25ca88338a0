#include "cuda/driver.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <atomic>

#include "cuda/toolkit.h"
#include "support/environment.h"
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

void* open_library() {
  if (const char* file = variable("TILEC_LIBCUDA")) return dlopen(file, RTLD_LAZY);
  // Triton only links against this folder, so it may hold no more than the toolkit's stub, under another name.
  const char* folder = variable("TRITON_LIBCUDA_PATH");
  void* named = folder != nullptr ? dlopen(fmt::format("{}/libcuda.so.1", folder).c_str(), RTLD_LAZY) : nullptr;
  Status (*get_version)(int*) = nullptr;
  int version = 0;
  if (named != nullptr) {
    if (SharedLibrary(named).find(get_version, "cuDriverGetVersion") && get_version(&version) == kSuccess) return named;
    dlclose(named);
  }
  return dlopen("libcuda.so.1", RTLD_LAZY);
}

/// The driver's functions, before it has started.
struct Library {
  Driver api;
  std::string problem;  ///< Empty if it is a driver.
  std::string missing;  ///< A function that it lacks.

  Library() {
    const SharedLibrary library(open_library());
    if (!library) {
      problem = fmt::format("no NVIDIA driver is installed ({})", dlerror());
      return;
    }
#define TILEC_FIND(name, suffix, ...) \
  if (!library.find(api.name, #name suffix)) missing = #name;
    TILEC_DRIVER_FUNCTIONS(TILEC_FIND)
#undef TILEC_FIND
    library.find(api.capture_info, "cuStreamGetCaptureInfo_v3");
    library.find(api.set_capture_dependencies, "cuStreamUpdateCaptureDependencies_v2");
    Status (*get_version)(int*) = nullptr;
    if (!library.find(get_version, "cuDriverGetVersion") || api.cuInit == nullptr || api.cuGetErrorName == nullptr ||
        api.cuGetErrorString == nullptr || api.cuDeviceGetCount == nullptr) {
      problem = "the library that was opened as the NVIDIA driver is something else";
    } else if (get_version(&api.version) != kSuccess) {
      api.version = 0;
    }
  }
};

const Library& library() {
  static const Library kOnly;
  return kOnly;
}

/// The outcome of the process's one attempt to start the driver.
struct Attempt {
  Driver api = library().api;
  std::string problem = library().problem;  ///< Empty on success.
  bool gpu_present = false;

  Attempt() {
    if (problem.empty()) problem = start();
  }

  std::string start() {
    const Status status = api.cuInit(0);
    if (status == kStubLibrary) return "no NVIDIA driver is installed (libcuda is the toolkit's stub)";
    if (status == kNoDevice) return "the NVIDIA driver sees no GPU (CUDA_VISIBLE_DEVICES may hide them)";
    gpu_present = true;
    if (status != kSuccess) return "the NVIDIA driver failed to start: " + describe(api, status);
    if (api.version < kOldestDriver) {
      return fmt::format("the NVIDIA driver is too old: it supports CUDA {}, and tilec needs {} (driver 525) or later",
                         version_text(api.version), version_text(kOldestDriver));
    }
    if (!library().missing.empty()) return "the NVIDIA driver lacks the function " + library().missing;
    api.cuDeviceGetCount(&api.device_count);
    gpu_present = api.device_count > 0;
    return gpu_present ? "" : "the NVIDIA driver sees no GPU";
  }
};

std::atomic<bool> has_attempted = false;

const Attempt& attempt() {
  has_attempted = true;
  static const Attempt kOnly;
  return kOnly;
}

}  // namespace

int driver_version() { return library().api.version; }

bool driver_started() {
  int count = 0;
  return has_attempted || (library().problem.empty() && library().api.cuDeviceGetCount(&count) == kSuccess);
}

bool start_finds_gpu() { return attempt().gpu_present; }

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
