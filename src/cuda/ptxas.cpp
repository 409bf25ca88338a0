#include "cuda/ptxas.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <thread>
#include <vector>

#include "cuda/driver.h"
#include "cuda/toolkit.h"

namespace tilec::cuda {
namespace {

/// A file that is never on a disk, so that a full or read-only one does not matter.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes = {}) {
    // Above the descriptors that the child gets, so that putting one in place cannot overwrite another.
    constexpr int kLowestDescriptor = 10;
    const int first = memfd_create("tilec", MFD_CLOEXEC);
    if (first < 0) return;
    const bool is_written = write(first, bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size());
    if (is_written) descriptor_ = fcntl(first, F_DUPFD_CLOEXEC, kLowestDescriptor);
    close(first);
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  /// Negative if the file could not be made.
  int descriptor() const { return descriptor_; }

  std::string contents() const {
    struct stat status {};
    std::string bytes(fstat(descriptor_, &status) == 0 ? status.st_size : 0, '\0');
    return pread(descriptor_, bytes.data(), bytes.size(), 0) == static_cast<ssize_t>(bytes.size()) ? bytes : "";
  }

 private:
  int descriptor_ = -1;
};

constexpr const char* kInputPath = "/proc/self/fd/3";
constexpr const char* kOutputPath = "/proc/self/fd/4";

/// Runs a command that may read kInputPath and write kOutputPath.
std::optional<PtxasOutput> run(std::vector<const char*> words, std::string_view input) {
  const MemoryFile source(input), output, log;
  if (source.descriptor() < 0 || output.descriptor() < 0 || log.descriptor() < 0) return std::nullopt;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int target = STDOUT_FILENO;
  for (const MemoryFile* file : {&log, &log, &source, &output}) {
    posix_spawn_file_actions_adddup2(&actions, file->descriptor(), target++);
  }
  words.push_back(nullptr);
  pid_t child = 0;
  const int error = posix_spawn(&child, words[0], &actions, nullptr, const_cast<char**>(words.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return std::nullopt;

  // In a program that ignores SIGCHLD this waits too, but leaves the status as it is.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (!WIFEXITED(status)) return std::nullopt;
  return PtxasOutput{WEXITSTATUS(status) == 0 ? output.contents() : "", log.contents()};
}

/// A driver cannot load what a later major version of the toolkit made.
bool suits_driver(const std::string& program) {
  constexpr int kLatestMajor = 13;
  if (!driver_usable() || driver().version / 1000 >= kLatestMajor) return true;
  const std::string text = run({program.c_str(), "--version"}, {}).value_or(PtxasOutput{}).log;
  constexpr std::string_view kLabel = "release ";
  const size_t at = text.find(kLabel);
  return at != std::string::npos && std::atoi(&text[at + kLabel.size()]) <= driver().version / 1000;
}

std::vector<std::string> installed_programs() {
  std::vector<std::string> paths = find_toolkit_programs("ptxas");
  if (const char* chosen = std::getenv("TRITON_PTXAS_PATH")) paths.insert(paths.begin(), chosen);
  std::erase_if(paths, [](const std::string& path) { return access(path.c_str(), X_OK) != 0; });
  return paths;
}

const std::vector<std::string>& programs() {
  static const auto& found = *new std::vector<std::string>([] {
    std::vector<std::string> paths = installed_programs();
    std::erase_if(paths, [](const std::string& path) { return !suits_driver(path); });
    return paths;
  }());
  return found;
}

/// Only system calls, so that the process may fork or exit at any moment of it.
void read_ahead(int file) {
  constexpr off_t kStep = off_t{128} * 1024;  // The kernel takes no more than its read-ahead window at a time.
  const off_t size = lseek(file, 0, SEEK_END);
  for (off_t at = 0; at < size; at += kStep) posix_fadvise(file, at, kStep, POSIX_FADV_WILLNEED);
  close(file);
}

}  // namespace

void prefetch_ptxas() {
  static std::atomic<bool> has_started = false;
  if (has_started.exchange(true)) return;
  const std::vector<std::string> paths = installed_programs();
  const int file = paths.empty() ? -1 : open(paths.front().c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  try {
    std::thread(read_ahead, file).detach();
  } catch (const std::system_error&) {
    close(file);  // With no thread to spare, the first use waits for the disk.
  }
}

size_t ptxas_count() { return programs().size(); }

std::optional<PtxasOutput> run_ptxas(size_t index, const std::string& ptx, const std::string& target, bool line_info) {
  std::vector<const char*> words = {
      programs().at(index).c_str(), "-v", "--gpu-name", target.c_str(), "-o", kOutputPath, kInputPath};
  if (line_info) words.push_back("-lineinfo");
  std::optional<PtxasOutput> output = run(std::move(words), ptx);
  // Whatever it says about the PTX names the file and a line. Anything else is a fault of the program or the machine.
  const bool blames_ptx = output && output->log.find(std::string(kInputPath) + ", line") != std::string::npos;
  return output && (!output->cubin.empty() || blames_ptx) ? output : std::nullopt;
}

}  // namespace tilec::cuda
