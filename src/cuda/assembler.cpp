#include "cuda/assembler.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "cuda/device.h"
#include "cuda/long_call.h"
#include "cuda/ptxas.h"
#include "cuda/subprocess.h"
#include "cuda/survey.h"
#include "cuda/toolkit.h"

namespace tilec::cuda {
namespace {

/// The text that a C function wrote into a buffer.
std::string until_zero(const std::string& buffer) { return buffer.substr(0, buffer.find('\0')); }

/// The largest number that stands just before `words` anywhere in `log`, or 0.
int number_before(const std::string& log, std::string_view words) {
  int largest = 0;
  for (size_t end = log.find(words); end != std::string::npos && end > 0; end = log.find(words, end + 1)) {
    const size_t start = log.find_last_not_of("0123456789", end - 1) + 1;
    if (start < end) largest = std::max(largest, std::atoi(log.c_str() + start));
  }
  return largest;
}

Assembly finish(std::string cubin, std::string log) {
  const int registers = number_before(log, " registers");
  const int spill_bytes = number_before(log, " bytes spill stores");
  return {std::move(cubin), std::move(log), registers, spill_bytes};
}

/// Whether the log blames the assembler's age rather than the PTX.
bool is_too_old(std::string_view log) {
  return log.find("Unsupported .version") != std::string_view::npos ||
         log.find("is not defined for option") != std::string_view::npos;
}

[[noreturn]] void refuse(const std::string& log) {
  throw AssemblerError("NVIDIA's assembler refused the kernel's PTX:\n" + log);
}

/// Whether the driver's assembler, which compiles for the current context's GPU, makes code for this capability.
/// PTX for an older architecture also runs there, but its cubin must be what the cache entry says it is.
bool driver_targets(int capability) { return gpu_usable() && capability_of(current_ordinal()) == capability; }

int capability_in(const std::string& target) { return std::atoi(target.c_str() + std::strlen("sm_")); }

std::optional<Assembly> link_with_driver(const std::string& ptx, bool line_info) {
  const Driver& api = driver();
  const RelaxedCapture relaxed;

  // CUjit_option. The driver keeps writing to these arrays and buffers until the link is destroyed.
  enum { kInfoLog = 3, kInfoLogBytes = 4, kErrorLog = 5, kErrorLogBytes = 6, kVerbose = 12, kLineInfo = 13 };
  constexpr int kInputPtx = 1;
  std::string info(16384, '\0');
  std::string errors(16384, '\0');
  const auto number = [](size_t value) { return reinterpret_cast<void*>(value); };
  int options[] = {kInfoLog, kInfoLogBytes, kErrorLog, kErrorLogBytes, kVerbose, kLineInfo};
  void* values[] = {info.data(), number(info.size() - 1),  errors.data(), number(errors.size() - 1),
                    number(1),   number(line_info ? 1 : 0)};

  LinkState link = nullptr;
  Status status = api.cuLinkCreate(std::size(options), options, values, &link);
  if (status == kJitCompilerNotFound) return std::nullopt;
  check(status, "starting the assembler");
  const std::unique_ptr<LinkStateHandle, Status (*)(LinkState)> owner(link, api.cuLinkDestroy);

  void* cubin = nullptr;
  size_t size = 0;
  status = api.cuLinkAddData(link, kInputPtx, const_cast<char*>(ptx.c_str()), ptx.size() + 1, "kernel.ptx", 0, nullptr,
                             nullptr);
  if (status == kSuccess) status = api.cuLinkComplete(link, &cubin, &size);
  errors = until_zero(errors);
  if (status == kUnsupportedPtxVersion || status == kJitCompilerNotFound) return std::nullopt;
  if (status != kSuccess && !errors.empty()) refuse(errors);
  check(status, "assembling a kernel");
  return finish(std::string(static_cast<const char*>(cubin), size), until_zero(info) + errors);
}

std::optional<Assembly> assemble_with_driver(const std::string& ptx, int capability, bool line_info) {
  if (!driver_targets(capability)) return std::nullopt;
  return interruptibly(ptx, [ptx, line_info, context = current_context().context] {
    driver().cuCtxSetCurrent(context);
    return link_with_driver(ptx, line_info);
  });
}

struct JitLink {
  using Handle = struct JitLinkHandle*;
  using GetSize = int(Handle, size_t*);
  using GetBytes = int(Handle, char*);

  int (*create)(Handle*, uint32_t, const char* const*) = nullptr;
  int (*destroy)(Handle*) = nullptr;
  int (*add_data)(Handle, int, const void*, size_t, const char*) = nullptr;
  int (*complete)(Handle) = nullptr;
  GetSize *cubin_size = nullptr, *errors_size = nullptr, *info_size = nullptr;
  GetBytes *cubin = nullptr, *errors = nullptr, *info = nullptr;
  int major_version = 0;  ///< 0 if the library is absent.

  JitLink() {
    const SharedLibrary library = open_toolkit_library("nvJitLink");
    if (!library) return;
    // Every release keeps the entry points of the first release of its major version.
    for (const int major : {13, 12}) {
      const auto find = [&](auto& function, const char* name) {
        return library.find(function, fmt::format("__nvJitLink{}_{}_0", name, major));
      };
      if (find(create, "Create") && find(destroy, "Destroy") && find(add_data, "AddData") &&
          find(complete, "Complete") && find(cubin_size, "GetLinkedCubinSize") && find(cubin, "GetLinkedCubin") &&
          find(errors_size, "GetErrorLogSize") && find(errors, "GetErrorLog") && find(info_size, "GetInfoLogSize") &&
          find(info, "GetInfoLog")) {
        major_version = major;
        return;
      }
    }
  }

  static const JitLink& get() {
    static const JitLink kOnly;
    return kOnly;
  }

  static std::string read(Handle link, GetSize* get_size, GetBytes* get_bytes) {
    size_t size = 0;
    if (get_size(link, &size) != 0 || size == 0) return {};
    std::string bytes(size, '\0');
    return get_bytes(link, bytes.data()) == 0 ? bytes : std::string();
  }
};

std::optional<Assembly> link_with_jit_link(const std::string& ptx, const std::string& target, bool line_info) {
  constexpr int kInputPtx = 2;
  const JitLink& api = JitLink::get();
  if (api.major_version == 0) return std::nullopt;

  const std::string architecture = "-arch=" + target;
  std::vector<const char*> options = {architecture.c_str(), "-Xptxas=-v"};
  if (line_info) options.push_back("-lineinfo");
  // A hit in nvJitLink's own cache comes with no log. Early releases have neither the cache nor the option.
  if (api.major_version >= 13) options.push_back("-no-cache");

  JitLink::Handle link = nullptr;
  const int created = api.create(&link, options.size(), options.data());
  const std::unique_ptr<JitLink::Handle, int (*)(JitLink::Handle*)> owner(link != nullptr ? &link : nullptr,
                                                                          api.destroy);
  if (created != 0) return std::nullopt;
  const bool done =
      api.add_data(link, kInputPtx, ptx.c_str(), ptx.size() + 1, "kernel.ptx") == 0 && api.complete(link) == 0;
  const std::string errors = until_zero(JitLink::read(link, api.errors_size, api.errors));
  if (!done && is_too_old(errors)) return std::nullopt;
  if (!done) refuse(errors);
  return finish(JitLink::read(link, api.cubin_size, api.cubin),
                until_zero(JitLink::read(link, api.info_size, api.info)) + errors);
}

std::optional<Assembly> assemble_with_jit_link(const std::string& ptx, const std::string& target, bool line_info) {
  return interruptibly(ptx, [=] { return link_with_jit_link(ptx, target, line_info); });
}

std::vector<std::string> named_ptxas(const std::string& target, const AssemblerOptions& options) {
  constexpr int kBlackwell = 100;
  std::vector<std::string> paths = {capability_in(target) >= kBlackwell ? options.blackwell_ptxas_path : "",
                                    options.ptxas_path};
  std::erase(paths, "");
  return paths;
}

/// For each target, the installed ptxas that last assembled for it. Those before it may be too old.
class LastThatWorked {
 public:
  std::string get(const std::string& target) {
    const std::scoped_lock lock(mutex_);
    return paths_[target];
  }
  void set(const std::string& target, const std::string& path) {
    const std::scoped_lock lock(mutex_);
    paths_[target] = path;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::string> paths_;
};

}  // namespace

bool AssemblerOptions::names_ptxas(const std::string& target) const {
  return !ptxas_options.empty() || !named_ptxas(target, *this).empty();
}

std::optional<Assembly> assemble_with_ptxas(const std::string& ptx, const std::string& target,
                                            const AssemblerOptions& options) {
  static auto& last_that_worked = *new LastThatWorked;
  std::vector<std::string> programs = installed_ptxas();
  std::rotate(programs.begin(), std::ranges::find(programs, last_that_worked.get(target)), programs.end());
  const std::vector<std::string> named = named_ptxas(target, options);
  programs.insert(programs.begin(), named.begin(), named.end());

  std::vector<std::string> words = {"", "-v", "--gpu-name", target, "-o", kOutputPath, kInputPath};
  if (options.line_info) words.emplace_back("-lineinfo");
  words.insert(words.end(), options.ptxas_options.begin(), options.ptxas_options.end());
  std::string first_failure;
  for (const std::string& program : programs) {
    words[0] = program;
    std::optional<ProgramOutput> result = suits_driver(program) ? run_program(words, ptx) : std::nullopt;
    if (!result) continue;
    if (!result->output.empty()) {
      last_that_worked.set(target, program);
      Assembly assembly = finish(std::move(result->output), std::move(result->log));
      assembly.is_whole_program = true;
      return assembly;
    }
    // Whatever it says about the PTX names the file and a line. Anything else is a fault of the program or the machine.
    if (result->log.find(std::string(kInputPath) + ", line") != std::string::npos && !is_too_old(result->log)) {
      refuse(result->log);
    }
    if (first_failure.empty()) first_failure = fmt::format("{} said:\n{}", program, result->log);
  }
  if (options.ptxas_options.empty()) return std::nullopt;
  throw AssemblerError("options for ptxas were given (PTXAS_OPTIONS or ptx_options), and " +
                       (first_failure.empty() ? "no ptxas was found" : first_failure));
}

bool can_assemble(int capability) {
  return JitLink::get().major_version != 0 || std::ranges::any_of(installed_ptxas(), suits_driver) ||
         driver_targets(capability);
}

std::string assembler_versions(const AssemblerOptions& options) {
  static const auto& installed = *new std::string([] {
    std::string text =
        fmt::format("driver {}\nnvJitLink {} bytes\n", driver_version(), toolkit_library_size("nvJitLink"));
    for (const std::string& program : installed_ptxas()) text += fmt::format("ptxas {}\n", release_of(program));
    return text;
  }());
  std::string text = installed;
  for (const std::string& program : {options.ptxas_path, options.blackwell_ptxas_path}) {
    text += program.empty() ? "" : fmt::format("named ptxas {}\n", release_of(program));
  }
  return text;
}

Assembly assemble(const std::string& ptx, const std::string& target, Assembler preferred,
                  const AssemblerOptions& options) {
  const int capability = capability_in(target);
  const bool line_info = options.line_info;
  const bool ptxas_first = preferred == Assembler::Ptxas || !options.ptxas_options.empty();
  // A driver cannot load what a later major version of the toolkit made.
  const bool jit_link_first = preferred == Assembler::JitLink && !ptxas_first &&
                              (driver_version() == 0 || JitLink::get().major_version <= driver_version() / 1000);
  std::optional<Assembly> assembly;
  if (ptxas_first) assembly = assemble_with_ptxas(ptx, target, options);
  if (jit_link_first) assembly = assemble_with_jit_link(ptx, target, line_info);
  if (!assembly) assembly = assemble_with_driver(ptx, capability, line_info);
  if (!assembly && !jit_link_first) assembly = assemble_with_jit_link(ptx, target, line_info);
  if (!assembly && !ptxas_first) assembly = assemble_with_ptxas(ptx, target, options);
  if (assembly) return std::move(*assembly);

  if (driver_targets(capability)) {
    throw LaunchError(fmt::format("the NVIDIA driver (CUDA {}) is too old to assemble this kernel's PTX for {}",
                                  version_text(driver_version()), target))
        .with_help(fmt::format("update the driver, or let a newer nvJitLink assemble: {}", kToolkitHelp));
  }
  throw LaunchError(fmt::format("assembling for {} with no such GPU needs ptxas or nvJitLink, which {}", target,
                                JitLink::get().major_version == 0 ? "was not found" : "is too old for it here"))
      .with_help(kToolkitHelp);
}

}  // namespace tilec::cuda
