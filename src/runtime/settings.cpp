#include "runtime/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <iterator>
#include <sstream>

#include "cuda/survey.h"
#include "gpu/target.h"
#include "support/bits.h"
#include "support/environment.h"
#include "support/error.h"

namespace tilec::runtime {
namespace {

constexpr int kDefaultCapability = 90;

bool is_too_old(int capability) { return capability < gpu::targets().front().capability; }

std::string cache_folder() {
  if (const char* folder = variable("TILEC_CACHE_DIR")) return folder;
  if (const char* folder = variable("TRITON_CACHE_DIR")) return folder;
  if (const char* home = variable("TRITON_HOME")) return std::string(home) + "/.triton/cache";
  if (const char* caches = variable("XDG_CACHE_HOME")) return std::string(caches) + "/tilec";
  if (const char* home = variable("HOME")) return std::string(home) + "/.cache/tilec";
  return {};
}

int64_t parse_cache_limit(const char* text) {
  char* unit = nullptr;
  double bytes = std::strtod(text, &unit);
  std::string rest(unit);
  std::erase(rest, ' ');
  std::ranges::transform(rest, rest.begin(), [](unsigned char c) { return std::toupper(c); });
  const size_t power = rest.empty() ? std::string::npos : std::string_view("KMGT").find(rest[0]);
  if (power != std::string::npos) {
    bytes *= static_cast<double>(int64_t{1024} << 10 * power);
    rest.erase(0, rest.starts_with(std::string{rest[0], 'I'}) ? 2 : 1);
  }
  if (unit == text || !(bytes >= 0 && bytes < 0x1p62) || !(rest.empty() || rest == "B")) {
    throw LaunchError(
        fmt::format("TILEC_CACHE_LIMIT must be a size such as 500M or 2G, or 0 for none, got '{}'", text));
  }
  return static_cast<int64_t>(bytes);
}

cuda::Assembler parse_assembler(std::string_view name) {
  if (name == "driver") return cuda::Assembler::Driver;
  if (name == "nvjitlink") return cuda::Assembler::JitLink;
  if (name == "ptxas") return cuda::Assembler::Ptxas;
  throw LaunchError(fmt::format("unknown assembler '{}': choose driver, nvjitlink or ptxas", name));
}

[[noreturn]] void refuse(const cuda::Device& gpu, int capability) {
  if (is_too_old(gpu.capability)) {
    throw LaunchError(fmt::format("{} is sm_{}, and tilec needs sm_80 or later", gpu.name, gpu.capability));
  }
  throw LaunchError(
      fmt::format("code for sm_{} cannot run on {}, which is sm_{}", capability, gpu.name, gpu.capability))
      .with_help("leave the architecture unset, or run it in the simulator with `--device sim`");
}

Destination gpu_target(int ordinal, int native, int capability) {
  const int chosen = capability != 0 ? capability : capability_to_compile_for(native);
  if (is_too_old(native) || chosen > native || (chosen < native && !gpu::target_of(chosen).is_portable)) {
    refuse(cuda::device(ordinal), chosen);
  }
  return {Device::Cuda, chosen, native};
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
  if (digits.starts_with("sm")) digits.remove_prefix(digits.starts_with("sm_") ? 3 : 2);
  if (digits.ends_with('a')) digits.remove_suffix(1);
  int capability = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), capability);
  if (error != std::errc() || end != digits.end() || gpu::find_target(capability) == nullptr) {
    std::string choices;
    for (const gpu::Target& known : gpu::targets())
      choices += fmt::format("{}sm_{}", choices.empty() ? "" : ", ", known.capability);
    throw LaunchError(fmt::format("unknown architecture '{}': choose one of {}", name, choices));
  }
  return capability;
}

int capability_to_compile_for(int native) {
  int chosen = native;
  for (const gpu::Target& known : gpu::targets()) {
    if (known.capability == native) return native;
    if (known.capability < native && known.is_portable) chosen = known.capability;
  }
  return chosen;
}

std::optional<int> overridden_architecture() {
  const char* name = variable("TRITON_OVERRIDE_ARCH");
  return name != nullptr ? std::optional(parse_architecture(name)) : std::nullopt;
}

ir::Precision parse_precision(std::string_view name) {
  const auto names = ir::spellings(ir::Precision{});
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw LaunchError(fmt::format("unknown dot precision '{}': choose ieee, tf32, tf32x3, bf16x3 or bf16x6", name));
  }
  return static_cast<ir::Precision>(found - names.begin());
}

Selection Selection::from_environment(bool for_launch) {
  Selection selection;
  if (const char* name = variable("TILEC_DEVICE")) {
    selection.device = parse_device(name);
  } else if (!is_on("TRITON_INTERPRET") && (for_launch ? cuda::start_finds_gpu() : cuda::gpu_present())) {
    selection.device = Device::Cuda;
  }
  const char* name = variable("TILEC_ARCH");
  selection.capability = name != nullptr ? parse_architecture(name) : overridden_architecture().value_or(0);
  return selection;
}

Placement Selection::place() const {
  if (device != Device::Cuda) return {.target = target()};
  const cuda::ActiveContext gpu = cuda::current_context();
  return {gpu_target(gpu.device->ordinal, gpu.device->capability, capability), gpu};
}

Destination Selection::target() const {
  if (device != Device::Cuda) {
    const int chosen = capability != 0 ? capability : kDefaultCapability;
    return {device, chosen, chosen};
  }
  const int ordinal = cuda::current_ordinal();
  return gpu_target(ordinal, cuda::capability_of(ordinal), capability);
}

void Settings::set_ptxas_options(const std::string& text) {
  std::istringstream words(text);
  assembler_options.ptxas_options.assign(std::istream_iterator<std::string>(words), {});
}

void Settings::stand_alone() {
  using enum gpu::Optimisation;
  for (const gpu::Optimisation one : {LaunchFacts, CopyEngine, DependentLaunch}) optimisations.turn_off(one);
}

Settings Settings::from_environment() {
  Settings settings{.cache_folder = runtime::cache_folder(),
                    .always_compile = is_on("TRITON_ALWAYS_COMPILE"),
                    .require_cache = is_on("TILEC_REQUIRE_CACHE"),
                    .debug = is_on("TRITON_DEBUG"),
                    .print_autotuning = is_on("TRITON_PRINT_AUTOTUNING"),
                    .stores_tuning = switch_variable("TRITON_CACHE_AUTOTUNING").value_or(true)};
  settings.blackwell_code = switch_variable("TILEC_BLACKWELL");
  settings.prints_passes = is_on("TILEC_PRINT_PASSES");
  settings.always_compile |= settings.prints_passes;
  if (const char* names = variable("TILEC_DISABLE")) settings.optimisations = gpu::Optimisations::without(names);
  cuda::AssemblerOptions& assembler = settings.assembler_options;
  assembler.line_info = !is_on("TRITON_DISABLE_LINE_INFO");
  if (const char* path = variable("TRITON_PTXAS_PATH")) assembler.ptxas_path = path;
  if (const char* path = variable("TRITON_PTXAS_BLACKWELL_PATH")) assembler.blackwell_ptxas_path = path;
  if (const char* text = variable("PTXAS_OPTIONS")) settings.set_ptxas_options(text);
  if (const char* text = variable("TILEC_CACHE_LIMIT")) settings.cache_limit = parse_cache_limit(text);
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
  if (!is_power_of_two(num_ctas)) throw LaunchError(fmt::format("num_ctas must be a power of 2, got {}", num_ctas));
  if (least_shared_bytes < 0)
    throw LaunchError(fmt::format("min_shared_mem cannot be negative, got {}", least_shared_bytes));
  if (max_registers < 0) throw LaunchError(fmt::format("maxnreg cannot be negative, got {}", max_registers));
}

}  // namespace tilec::runtime
