#pragma once

#include <cstdint>
#include <string>

#include "support/error.h"

namespace tilec::cuda {

/// NVIDIA's assembler refused the PTX. The autotuner skips such a config.
class AssemblerError : public ErrorKind<AssemblerError> {
 public:
  using ErrorKind::ErrorKind;
};

enum class Assembler : uint8_t {
  Driver,   ///< Needs a GPU of the target architecture, and nothing else.
  JitLink,  ///< Needs no GPU, and many can run at once.
};

struct Assembly {
  std::string cubin;
  std::string log;  ///< The assembler's remarks, such as that it serialised wgmma.
  int registers = 0;
  int spill_bytes = 0;  ///< Of spill stores, for each thread.
};

/// Whether `assemble` has either assembler for this compute capability.
bool can_assemble(int capability);

/// Assembles a module for `target`, such as "sm_90a". Uses the other assembler if the preferred one is absent or too
/// old for the PTX. Throws AssemblerError for bad PTX, and LaunchError if neither will do.
Assembly assemble(const std::string& ptx, const std::string& target, Assembler preferred, bool line_info);

}  // namespace tilec::cuda
