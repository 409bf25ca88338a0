#include "cuda/ptxas.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <system_error>
#include <thread>

#include "cuda/driver.h"
#include "cuda/subprocess.h"
#include "cuda/toolkit.h"

namespace tilec::cuda {
namespace {

struct stat status_of(const std::string& path) {
  struct stat status {};
  stat(path.c_str(), &status);
  return status;
}

/// What `--version` prints. It is asked once for each state of the file.
std::string version_of(const std::string& ptxas) {
  static std::mutex mutex;
  static auto& known = *new std::map<std::string, std::string>;
  const struct stat status = status_of(ptxas);
  const std::string key =
      fmt::format("{} {} {}.{}", ptxas, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
  {
    const std::scoped_lock lock(mutex);
    if (const auto found = known.find(key); found != known.end()) return found->second;
  }
  const std::string text = run_program({ptxas, "--version"}).value_or(ProgramOutput{}).log;
  const std::scoped_lock lock(mutex);
  return known[key] = text;
}

/// Only system calls, so that the process may fork or exit at any moment of it.
void read_ahead(int file) {
  constexpr off_t kStep = off_t{128} * 1024;  // The kernel takes no more than its read-ahead window at a time.
  const off_t size = lseek(file, 0, SEEK_END);
  for (off_t at = 0; at < size; at += kStep) posix_fadvise(file, at, kStep, POSIX_FADV_WILLNEED);
  close(file);
}

}  // namespace

const std::vector<std::string>& installed_ptxas() {
  static const auto& found = *new std::vector<std::string>([] {
    std::vector<std::string> paths = find_toolkit_programs("ptxas");
    std::erase_if(paths, [](const std::string& path) { return access(path.c_str(), X_OK) != 0; });
    return paths;
  }());
  return found;
}

bool suits_driver(const std::string& ptxas) {
  constexpr int kLatestMajor = 13;
  const int driver_major = driver_version() / 1000;
  if (driver_major == 0 || driver_major >= kLatestMajor) return true;
  const std::string text = version_of(ptxas);
  constexpr std::string_view kLabel = "release ";
  const size_t at = text.find(kLabel);
  return at != std::string::npos && std::atoi(&text[at + kLabel.size()]) <= driver_major;
}

std::string release_of(const std::string& ptxas) {
  // Asking costs more than the rest of a launch from the disk cache. NVIDIA's own program has tens of megabytes, and
  // its size tells its releases apart. A small file is a wrapper, which may run anything.
  constexpr off_t kLargestWrapper = off_t{8} << 20;
  const off_t size = status_of(ptxas).st_size;
  return size > kLargestWrapper ? fmt::format("{} bytes", size) : version_of(ptxas);
}

void prefetch_ptxas() {
  static std::atomic<bool> has_started = false;
  if (has_started.exchange(true) || installed_ptxas().empty()) return;
  const int file = open(installed_ptxas().front().c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  try {
    std::thread(read_ahead, file).detach();
  } catch (const std::system_error&) {
    close(file);  // With no thread to spare, the first use waits for the disk.
  }
}

}  // namespace tilec::cuda
