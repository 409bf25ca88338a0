#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/error.h"

namespace tilec::cuda {

/// NVIDIA's assembler refused the PTX. The autotuner skips such a config.
class AssemblerError : public ErrorKind<AssemblerError> {
 public:
  using ErrorKind::ErrorKind;
};

/// The two that run in this process make relocatable code, and for that NVIDIA's assembler takes all the registers that
/// one block may have, rather than leaving room for more blocks.
enum class Assembler : uint8_t {
  Driver,   ///< Needs a GPU of the target architecture, and nothing else.
  JitLink,  ///< Needs no GPU, and many can run at once.
  Ptxas,    ///< Sees the whole program. It is a process of its own, which costs about 8 ms.
};

struct AssemblerOptions {
  bool line_info = true;
  /// Programs that the user named, which come before those that are installed. The second is for sm_100 and later.
  std::string ptxas_path, blackwell_ptxas_path;
  std::vector<std::string> ptxas_options;  ///< Only ptxas takes these, so with any no other assembler will do.

  /// Whether the user has asked for ptxas, for `target`.
  bool names_ptxas(const std::string& target) const;
};

struct Assembly {
  std::string cubin;
  std::string log;  ///< The assembler's remarks, such as that it serialised wgmma.
  int registers = 0;
  int spill_bytes = 0;  ///< Of spill stores, for each thread.
  bool is_whole_program = false;
};

/// Whether `assemble` has any assembler for this compute capability.
bool can_assemble(int capability);

/// Text that changes with the version of any assembler that might be used. It loads and starts none of NVIDIA's.
std::string assembler_versions(const AssemblerOptions& options);

/// Assembles a module for `target`, such as "sm_90a". Uses another assembler if the preferred one is absent or too
/// old for the PTX. Throws AssemblerError for bad PTX, and LaunchError if none will do.
Assembly assemble(const std::string& ptx, const std::string& target, Assembler preferred,
                  const AssemblerOptions& options);

/// As `assemble`, but only by ptxas. Nothing if there is none that will do, and another assembler might.
std::optional<Assembly> assemble_with_ptxas(const std::string& ptx, const std::string& target,
                                            const AssemblerOptions& options);

}  // namespace tilec::cuda
