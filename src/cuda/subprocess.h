#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilec::cuda {

/// The files that a program may read and write. They are never on a disk, so a full or read-only one does not matter.
inline constexpr const char* kInputPath = "/proc/self/fd/3";
inline constexpr const char* kOutputPath = "/proc/self/fd/4";

struct ProgramOutput {
  std::string output;  ///< Empty unless it succeeded.
  std::string log;     ///< Its standard output and standard error.
};

/// Runs a program to its end. Nothing if it cannot start, or crashes. An interrupt kills it, and passes on. If someone
/// else tells it to stop, as Ctrl-C in a terminal does, this throws LaunchError.
std::optional<ProgramOutput> run_program(const std::vector<std::string>& words, std::string_view input = {});

}  // namespace tilec::cuda
