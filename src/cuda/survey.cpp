#include "cuda/survey.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <mutex>
#include <new>
#include <optional>
#include <string>

#include "cuda/device.h"

namespace tilec::cuda {
namespace {

constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;

/// The attributes that Triton's `get_device_properties` gives, and the capability.
constexpr std::array kAttributes = {10, 12, 13, 16, 36, 37, 97, kCapabilityMajor, kCapabilityMinor};
constexpr int kMostGpus = 64;

struct Survey {
  bool is_complete = false;
  bool is_present = false;
  int usable_count = 0;
  std::array<std::array<int, kAttributes.size()>, kMostGpus> attributes{};
};

void fill(Survey& survey) {
  if (driver_started()) return;  // Another thread began to start it just before the fork.
  survey.is_present = start_finds_gpu();
  if (driver_usable()) {
    const Driver& api = start_driver();
    if (api.device_count > kMostGpus) return;
    survey.usable_count = api.device_count;
    for (int ordinal = 0; ordinal < api.device_count; ++ordinal) {
      int handle = 0;
      if (api.cuDeviceGet(&handle, ordinal) != kSuccess) return;
      for (size_t i = 0; i < kAttributes.size(); ++i) {
        if (api.cuDeviceGetAttribute(&survey.attributes[ordinal][i], kAttributes[i], handle) != kSuccess) return;
      }
    }
  }
  survey.is_complete = true;
}

Survey ask_child() {
  void* shared = mmap(nullptr, sizeof(Survey), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return {};
  auto* answer = new (shared) Survey;
  const pid_t child = fork();
  if (child == 0) {
    fill(*answer);
    _exit(0);
  }
  while (child > 0 && waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
  const Survey result = *answer;
  munmap(shared, sizeof(Survey));
  return result;
}

/// Nothing if this process should ask the driver itself: there is none, it has started, or no child could answer.
std::optional<Survey> survey() {
  if (driver_version() == 0 || driver_started()) return std::nullopt;
  std::string choice;
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"}) {
    const char* value = std::getenv(name);
    choice += value != nullptr ? std::string("=") + value + '\n' : "\n";
  }
  static std::mutex mutex;
  static auto& known = *new std::pair<std::string, Survey>;
  const std::scoped_lock lock(mutex);
  if (known.first != choice) known = {choice, ask_child()};
  return known.second.is_complete ? std::optional(known.second) : std::nullopt;
}

}  // namespace

bool gpu_present() {
  const std::optional<Survey> found = survey();
  return found ? found->is_present : start_finds_gpu();
}

bool gpu_usable() {
  const std::optional<Survey> found = survey();
  return found ? found->usable_count > 0 : driver_usable();
}

int device_count() {
  const std::optional<Survey> found = survey();
  return found && found->usable_count > 0 ? found->usable_count : driver().device_count;
}

int device_attribute(int ordinal, int attribute) {
  const std::optional<Survey> found = survey();
  const size_t index = std::ranges::find(kAttributes, attribute) - kAttributes.begin();
  if (found && ordinal >= 0 && ordinal < found->usable_count && index < kAttributes.size()) {
    return found->attributes[ordinal][index];
  }
  return read_attribute(ordinal, attribute);
}

int capability_of(int ordinal) {
  return 10 * device_attribute(ordinal, kCapabilityMajor) + device_attribute(ordinal, kCapabilityMinor);
}

int current_ordinal() {
  if (const std::optional<Survey> found = survey(); found && found->usable_count > 0) return 0;
  Context context = nullptr;
  check(driver().cuCtxGetCurrent(&context), "finding the current context");
  return context != nullptr ? current_context().device->ordinal : 0;
}

}  // namespace tilec::cuda
