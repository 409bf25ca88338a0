#include "runtime/settings.h"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "support/bits.h"
#include "support/error.h"

namespace tilec::runtime {
namespace {

constexpr int kOldestCapability = 80;
constexpr int kDefaultCapability = 90;

/// Null if the variable is unset or empty.
const char* variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : nullptr;
}

bool is_on(const char* name) {
  const char* value = variable(name);
  const auto is = [&](const char* word) { return strcasecmp(value, word) == 0; };
  return value != nullptr && (is("1") || is("true") || is("on") || is("yes") || is("y"));
}

std::string cache_folder() {
  if (const char* folder = variable("TILEC_CACHE_DIR")) return folder;
  if (const char* folder = variable("TRITON_CACHE_DIR")) return folder;
  if (const char* caches = variable("XDG_CACHE_HOME")) return std::string(caches) + "/tilec";
  if (const char* home = variable("HOME")) return std::string(home) + "/.cache/tilec";
  return {};
}

cuda::Assembler parse_assembler(std::string_view name) {
  if (name == "driver") return cuda::Assembler::Driver;
  if (name == "nvjitlink") return cuda::Assembler::JitLink;
  if (name == "ptxas") return cuda::Assembler::Ptxas;
  throw LaunchError(fmt::format("unknown assembler '{}': choose driver, nvjitlink or ptxas", name));
}

[[noreturn]] void refuse(const cuda::Device& gpu, int capability) {
  if (gpu.capability < kOldestCapability) {
    throw LaunchError(fmt::format("{} is sm_{}, and tilec needs sm_80 or later", gpu.name, gpu.capability));
  }
  throw LaunchError(
      fmt::format("code for sm_{} cannot run on {}, which is sm_{}", capability, gpu.name, gpu.capability))
      .with_help("leave the architecture unset, or run it in the simulator with `--device sim`");
}

}  // namespace

std::string_view name_of(Device device) {
  constexpr std::string_view kNames[] = {"cuda", "cpu", "sim"};
  return kNames[static_cast<int>(device)];
}

Device parse_device(std::string_view name) {
  for (const Device device : {Device::Cuda, Device::Cpu, Device::Sim}) {
    if (name == name_of(device)) return device;
  }
  throw LaunchError(fmt::format("unknown device '{}': choose cuda, cpu or sim", name));
}

int parse_architecture(std::string_view name) {
  std::string_view digits = name;
  if (digits.starts_with("sm_")) digits.remove_prefix(3);
  if (digits.ends_with('a')) digits.remove_suffix(1);
  int capability = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), capability);
  constexpr int kKnown[] = {80, 86, 87, 89, 90, 100, 103, 110, 120, 121};
  if (error != std::errc() || end != digits.end() || std::ranges::count(kKnown, capability) == 0) {
    std::string choices;
    for (const int known : kKnown) choices += fmt::format("{}sm_{}", choices.empty() ? "" : ", ", known);
    throw LaunchError(fmt::format("unknown architecture '{}': choose one of {}", name, choices));
  }
  return capability;
}

ir::Precision parse_precision(std::string_view name) {
  const auto names = ir::spellings(ir::Precision{});
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw LaunchError(fmt::format("unknown dot precision '{}': choose ieee, tf32, tf32x3, bf16x3 or bf16x6", name));
  }
  return static_cast<ir::Precision>(found - names.begin());
}

Selection Selection::from_environment() {
  Selection selection;
  if (const char* name = variable("TILEC_DEVICE")) {
    selection.device = parse_device(name);
  } else {
    selection.device = !is_on("TRITON_INTERPRET") && cuda::gpu_present() ? Device::Cuda : Device::Cpu;
  }
  if (const char* name = variable("TILEC_ARCH")) selection.capability = parse_architecture(name);
  return selection;
}

Placement Selection::place() const {
  if (device != Device::Cuda) {
    const int chosen = capability != 0 ? capability : kDefaultCapability;
    return {.target = {device, chosen, chosen}};
  }
  const cuda::ActiveContext gpu = cuda::current_context();
  const int native = gpu.device->capability;
  const int chosen = capability != 0 ? capability : native;
  // From sm_90 on, the PTX uses instructions that only its own architecture has.
  if (native < kOldestCapability || chosen > native || (chosen < native && chosen >= 90)) refuse(*gpu.device, chosen);
  return {{device, chosen, native}, gpu};
}

Settings Settings::from_environment() {
  Settings settings{.cache_folder = runtime::cache_folder(),
                    .always_compile = is_on("TRITON_ALWAYS_COMPILE"),
                    .require_cache = is_on("TILEC_REQUIRE_CACHE"),
                    .line_info = !is_on("TRITON_DISABLE_LINE_INFO"),
                    .debug = is_on("TRITON_DEBUG"),
                    .print_autotuning = is_on("TRITON_PRINT_AUTOTUNING")};
  if (const char* name = variable("TRITON_F32_DEFAULT")) settings.default_dot_precision = parse_precision(name);
  if (const char* name = variable("TILEC_ASSEMBLER")) settings.assembler = parse_assembler(name);
  return settings;
}

void KernelOptions::validate() const {
  constexpr int kMaxThreads = 1024;
  if (!is_power_of_two(num_warps)) throw LaunchError(fmt::format("num_warps must be a power of 2, got {}", num_warps));
  if (num_warps > kMaxThreads / 32) throw OutOfResources("threads", int64_t{32} * num_warps, kMaxThreads);
  if (num_threads && *num_threads < 1)
    throw LaunchError(fmt::format("num_threads must be at least 1, got {}", *num_threads));
  if (num_threads > kMaxThreads) throw OutOfResources("threads", *num_threads, kMaxThreads);
  if (num_stages < 0) throw LaunchError(fmt::format("num_stages cannot be negative, got {}", num_stages));
  if (max_registers < 0) throw LaunchError(fmt::format("maxnreg cannot be negative, got {}", max_registers));
}

}  // namespace tilec::runtime
