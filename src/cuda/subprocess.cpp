#include "cuda/subprocess.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "support/error.h"
#include "support/interrupt.h"

namespace tilec::cuda {
namespace {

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

/// A running program. It holds the writing end of a pipe, so that its exit can be waited for with a timeout.
class Child {
 public:
  Child(const std::vector<std::string>& words, std::initializer_list<int> descriptors) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return;
    lifeline_ = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    const int last = STDOUT_FILENO + static_cast<int>(descriptors.size());
    posix_spawn_file_actions_adddup2(&actions, ends[1], last);
    int target = STDOUT_FILENO;
    for (const int descriptor : descriptors) posix_spawn_file_actions_adddup2(&actions, descriptor, target++);
    std::vector<char*> pointers(words.size() + 1);
    for (size_t i = 0; i < words.size(); ++i) pointers[i] = const_cast<char*>(words[i].c_str());
    if (posix_spawn(&id_, words[0].c_str(), &actions, nullptr, pointers.data(), environ) != 0) id_ = 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (id_ != 0 && !reap(WNOHANG)) {
      kill(id_, SIGKILL);
      reap(0);
    }
    if (lifeline_ >= 0) close(lifeline_);
  }

  /// The status as `waitpid` gives it, or nothing if the program did not start.
  std::optional<int> wait() {
    if (id_ == 0) return std::nullopt;
    for (bool has_ended = false; !has_ended;) {
      pollfd watched{lifeline_, POLLIN, 0};
      has_ended = reap(poll(&watched, 1, kInterruptPeriod.count()) > 0 ? 0 : WNOHANG);
      check_interrupt();
    }
    return status_;
  }

 private:
  /// In a program that ignores SIGCHLD this waits too, but leaves the status as it is.
  bool reap(int options) {
    pid_t found = 0;
    while ((found = waitpid(id_, &status_, options)) < 0 && errno == EINTR) continue;
    if (found != 0) id_ = 0;
    return found != 0;
  }

  pid_t id_ = 0;
  int lifeline_ = -1;
  int status_ = 0;
};

bool was_told_to_stop(int status) {
  constexpr int kShellOffset = 128;  // A script that wraps the program reports its signal like this.
  const int number = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - kShellOffset;
  return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

}  // namespace

std::optional<ProgramOutput> run_program(const std::vector<std::string>& words, std::string_view input) {
  check_interrupt();
  const MemoryFile source(input), output, log;
  if (source.descriptor() < 0 || output.descriptor() < 0 || log.descriptor() < 0) return std::nullopt;
  const std::optional<int> status =
      Child(words, {log.descriptor(), log.descriptor(), source.descriptor(), output.descriptor()}).wait();
  if (status && was_told_to_stop(*status)) throw LaunchError(words[0] + " was interrupted");
  if (!status || !WIFEXITED(*status)) return std::nullopt;
  return ProgramOutput{WEXITSTATUS(*status) == 0 ? output.contents() : "", log.contents()};
}

}  // namespace tilec::cuda
