#include "cuda/toolkit.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <mutex>

namespace tilec::cuda {
namespace {

constexpr int kMajorVersions[] = {13, 12};

std::mutex folders_mutex;

std::vector<std::string>& added_folders() {
  static std::vector<std::string> folders;
  return folders;
}

std::string parent_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? std::string() : path.substr(0, slash);
}

/// The added folders, and the Python environment that this module or program was installed into.
std::vector<std::string> package_folders() {
  const std::scoped_lock lock(folders_mutex);
  std::vector<std::string> folders = added_folders();
  if (Dl_info info; dladdr(&folders_mutex, &info) != 0 && info.dli_fname != nullptr) {
    folders.push_back(parent_of(parent_of(info.dli_fname)));
  }
  if (char program[PATH_MAX]; realpath("/proc/self/exe", program) != nullptr) {
    folders.push_back(parent_of(parent_of(program)) + "/lib/python3*/site-packages");
  }
  return folders;
}

std::vector<std::string> matches(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0) paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

void add_libraries(const std::string& folder_pattern, std::string_view name, std::vector<std::string>& paths) {
  for (const int major : kMajorVersions) {
    std::ranges::move(matches(fmt::format("{}/lib{}.so.{}", folder_pattern, name, major)), std::back_inserter(paths));
  }
}

std::vector<std::string> libraries_in_packages(std::string_view name) {
  std::vector<std::string> paths;
  for (const std::string& folder : package_folders()) {
    if (!folder.empty()) add_libraries(folder + "/nvidia/*/lib", name, paths);
  }
  return paths;
}

std::vector<std::string> libraries_in_toolkits(std::string_view name) {
  std::vector<std::string> paths;
  const char* const toolkits[] = {std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"), "/usr/local/cuda"};
  for (const char* toolkit : toolkits) {
    if (toolkit != nullptr) add_libraries(std::string(toolkit) + "/lib*", name, paths);
  }
  return paths;
}

void* open_first(const std::vector<std::string>& paths, std::string_view name) {
  for (const std::string& path : paths) {
    void* handle = dlopen(path.c_str(), RTLD_LAZY);
    if (handle == nullptr) continue;
    // NVRTC opens its companion by name alone, which fails off the loader's path unless it is open already.
    for (const std::string& companion : matches(fmt::format("{}/lib{}-builtins.so.*", parent_of(path), name))) {
      dlopen(companion.c_str(), RTLD_LAZY);
    }
    return handle;
  }
  return nullptr;
}

void* open_by_name(std::string_view name, int flags) {
  for (const int major : kMajorVersions) {
    if (void* handle = dlopen(fmt::format("lib{}.so.{}", name, major).c_str(), RTLD_LAZY | flags)) return handle;
  }
  return nullptr;
}

}  // namespace

void* SharedLibrary::address_of(const std::string& symbol) const { return dlsym(handle_, symbol.c_str()); }

void add_package_folders(const std::vector<std::string>& folders) {
  const std::scoped_lock lock(folders_mutex);
  added_folders().insert(added_folders().end(), folders.begin(), folders.end());
}

std::vector<std::string> find_toolkit_programs(const std::string& name) {
  std::vector<std::string> paths;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* toolkit = std::getenv(variable)) paths.push_back(fmt::format("{}/bin/{}", toolkit, name));
  }
  for (const std::string& folder : folders_in_variable("PATH")) paths.push_back(folder + '/' + name);
  paths.push_back("/usr/local/cuda/bin/" + name);
  const std::vector<std::string> folders = package_folders();
  for (const char* pattern : {"/nvidia/*/bin/", "/triton/backends/nvidia/bin/"}) {
    for (const std::string& folder : folders) {
      if (!folder.empty()) std::ranges::move(matches(folder + pattern + name + '*'), std::back_inserter(paths));
    }
  }
  return paths;
}

std::vector<std::string> folders_in_variable(const char* name) {
  std::vector<std::string> folders;
  const char* text = std::getenv(name);
  for (std::string_view rest = text != nullptr ? text : ""; !rest.empty();) {
    const size_t end = std::min(rest.find(':'), rest.size());
    if (end > 0) folders.emplace_back(rest.substr(0, end));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return folders;
}

SharedLibrary open_toolkit_library(std::string_view name) {
  if (void* handle = open_by_name(name, RTLD_NOLOAD)) return SharedLibrary(handle);
  if (void* handle = open_first(libraries_in_packages(name), name)) return SharedLibrary(handle);
  if (void* handle = open_by_name(name, 0)) return SharedLibrary(handle);
  return SharedLibrary(open_first(libraries_in_toolkits(name), name));
}

uintmax_t toolkit_library_size(std::string_view name) {
  std::vector<std::string> paths = libraries_in_packages(name);
  if (paths.empty()) paths = libraries_in_toolkits(name);
  struct stat status {};
  return !paths.empty() && stat(paths.front().c_str(), &status) == 0 ? status.st_size : 0;
}

}  // namespace tilec::cuda
