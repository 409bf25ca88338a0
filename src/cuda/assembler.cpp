#include "cuda/assembler.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "cuda/device.h"
#include "cuda/ptxas.h"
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
bool driver_targets(int capability) { return driver_usable() && current_context().device->capability == capability; }

std::optional<Assembly> assemble_with_driver(const std::string& ptx, int capability, bool line_info) {
  if (!driver_targets(capability)) return std::nullopt;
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

std::optional<Assembly> assemble_with_jit_link(const std::string& ptx, const std::string& target, bool line_info) {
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

}  // namespace

std::optional<Assembly> assemble_with_ptxas(const std::string& ptx, const std::string& target, bool line_info) {
  static std::atomic<size_t> last_that_worked = 0;
  const size_t first = last_that_worked;
  for (size_t i = 0; i < ptxas_count(); ++i) {
    const size_t index = (first + i) % ptxas_count();
    std::optional<PtxasOutput> output = run_ptxas(index, ptx, target, line_info);
    if (!output || (output->cubin.empty() && is_too_old(output->log))) continue;
    if (output->cubin.empty()) refuse(output->log);
    last_that_worked = index;
    Assembly assembly = finish(std::move(output->cubin), std::move(output->log));
    assembly.is_whole_program = true;
    return assembly;
  }
  return std::nullopt;
}

bool can_assemble(int capability) {
  return JitLink::get().major_version != 0 || ptxas_count() > 0 || driver_targets(capability);
}

Assembly assemble(const std::string& ptx, const std::string& target, Assembler preferred, bool line_info) {
  const int capability = std::atoi(target.c_str() + std::strlen("sm_"));
  // A driver cannot load what a later major version of the toolkit made.
  const bool jit_link_first =
      preferred == Assembler::JitLink && (!driver_usable() || JitLink::get().major_version <= driver().version / 1000);
  std::optional<Assembly> assembly;
  if (preferred == Assembler::Ptxas) assembly = assemble_with_ptxas(ptx, target, line_info);
  if (jit_link_first) assembly = assemble_with_jit_link(ptx, target, line_info);
  if (!assembly) assembly = assemble_with_driver(ptx, capability, line_info);
  if (!assembly && !jit_link_first) assembly = assemble_with_jit_link(ptx, target, line_info);
  if (!assembly && preferred != Assembler::Ptxas) assembly = assemble_with_ptxas(ptx, target, line_info);
  if (assembly) return std::move(*assembly);

  if (driver_targets(capability)) {
    throw LaunchError(fmt::format("the NVIDIA driver (CUDA {}) is too old to assemble this kernel's PTX for {}",
                                  version_text(driver().version), target))
        .with_help(fmt::format("update the driver, or let a newer nvJitLink assemble: {}", kToolkitHelp));
  }
  throw LaunchError(fmt::format("assembling for {} with no such GPU needs ptxas or nvJitLink, which {}", target,
                                JitLink::get().major_version == 0 ? "was not found" : "is too old for it here"))
      .with_help(kToolkitHelp);
}

}  // namespace tilec::cuda
