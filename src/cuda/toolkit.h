#pragma once

// Finds NVIDIA's optional libraries at run time: NVRTC for libdevice, and nvJitLink to assemble without a GPU.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tilec::cuda {

/// A shared library that stays open until the process ends.
class SharedLibrary {
 public:
  SharedLibrary() = default;
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  explicit operator bool() const { return handle_ != nullptr; }

  /// Sets `function` to the symbol, or to null, and says whether there is one.
  template <class Function>
  bool find(Function*& function, const std::string& symbol) const {
    function = reinterpret_cast<Function*>(address_of(symbol));
    return function != nullptr;
  }

 private:
  void* address_of(const std::string& symbol) const;

  void* handle_ = nullptr;
};

/// Adds folders that may hold NVIDIA's Python packages, such as the entries of `sys.path`.
void add_package_folders(const std::vector<std::string>& folders);

/// Opens libNAME from CUDA 13 or 12, or gives an empty library. It takes a copy that the process has loaded already,
/// then looks in NVIDIA's Python packages, on the loader's path, and under CUDA_HOME, CUDA_PATH and /usr/local/cuda.
SharedLibrary open_toolkit_library(std::string_view name);

/// The size of the installed libNAME, which tells its releases apart without loading it. 0 if there is none.
uintmax_t toolkit_library_size(std::string_view name);

/// The paths at which a program of the toolkit may be, best first: under CUDA_HOME and CUDA_PATH, on PATH, under
/// /usr/local/cuda, and in NVIDIA's and Triton's Python packages.
std::vector<std::string> find_toolkit_programs(const std::string& name);

/// The entries of an environment variable that is a list like PATH.
std::vector<std::string> folders_in_variable(const char* name);

/// What to tell a user who lacks one of these libraries.
inline constexpr const char* kToolkitHelp =
    "install it with `pip install 'tilec[cuda]'`, or set CUDA_HOME to a CUDA toolkit of version 12 or later";

}  // namespace tilec::cuda
