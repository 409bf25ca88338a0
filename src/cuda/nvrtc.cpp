#include "cuda/nvrtc.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <memory>
#include <string_view>

#include "cuda/toolkit.h"
#include "support/error.h"

namespace tilec::cuda {
namespace {

struct Nvrtc {
  using Program = struct ProgramHandle*;
  using GetSize = int(Program, size_t*);
  using GetText = int(Program, char*);

  int (*create)(Program*, const char*, const char*, int, const char* const*, const char* const*) = nullptr;
  int (*destroy)(Program*) = nullptr;
  int (*compile)(Program, int, const char* const*) = nullptr;
  GetSize *ptx_size = nullptr, *log_size = nullptr;
  GetText *ptx = nullptr, *log = nullptr;
  bool found = false;

  Nvrtc() {
    const SharedLibrary library = open_toolkit_library("nvrtc");
    found = library && library.find(create, "nvrtcCreateProgram") && library.find(destroy, "nvrtcDestroyProgram") &&
            library.find(compile, "nvrtcCompileProgram") && library.find(ptx_size, "nvrtcGetPTXSize") &&
            library.find(ptx, "nvrtcGetPTX") && library.find(log_size, "nvrtcGetProgramLogSize") &&
            library.find(log, "nvrtcGetProgramLog");
  }

  static std::string read(Program program, GetSize* get_size, GetText* get_text) {
    size_t size = 0;
    if (get_size(program, &size) != 0 || size == 0) return {};
    std::string text(size, '\0');
    get_text(program, text.data());
    text.pop_back();
    return text;
  }
};

std::string spliceable(std::string_view ptx) {
  std::string body;
  while (!ptx.empty()) {
    std::string_view line = ptx.substr(0, std::min(ptx.find('\n'), ptx.size() - 1) + 1);
    ptx.remove_prefix(line.size());
    if (line == "\n" || line.starts_with("//") || line.starts_with(".version") || line.starts_with(".target") ||
        line.starts_with(".address_size")) {
      continue;
    }
    for (const std::string_view linkage : {".visible ", ".weak "}) {
      if (line.starts_with(linkage)) line.remove_prefix(linkage.size());
    }
    body += line;
  }
  return body;
}

}  // namespace

std::string compile_device_functions(const std::string& source, const std::string& purpose, bool flush_subnormals) {
  static const Nvrtc kApi;
  if (!kApi.found) throw LaunchError(purpose + " needs NVRTC, which was not found").with_help(kToolkitHelp);

  Nvrtc::Program program = nullptr;
  if (kApi.create(&program, source.c_str(), "libdevice.cu", 0, nullptr, nullptr) != 0) {
    throw LaunchError("NVRTC failed to start, for " + purpose);
  }
  const std::unique_ptr<Nvrtc::Program, int (*)(Nvrtc::Program*)> owner(&program, kApi.destroy);
  // The oldest architecture gives PTX that every later one takes.
  const char* const options[] = {"-rdc=true", "-arch=compute_80", flush_subnormals ? "-ftz=true" : "-ftz=false"};
  if (kApi.compile(program, std::size(options), options) != 0) {
    throw Error(fmt::format("NVRTC failed on {}:\n{}", purpose, Nvrtc::read(program, kApi.log_size, kApi.log)));
  }
  return spliceable(Nvrtc::read(program, kApi.ptx_size, kApi.ptx));
}

}  // namespace tilec::cuda
