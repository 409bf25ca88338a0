#pragma once

#include <optional>
#include <string>

namespace tilec::cuda {

struct PtxasOutput {
  std::string cubin;  ///< Empty if it refused the PTX.
  std::string log;
};

/// How many `ptxas` programs the machine has whose cubins the driver can load. They are looked for once, at
/// TRITON_PTXAS_PATH and then where `find_toolkit_programs` looks.
size_t ptxas_count();

/// Starts reading the likeliest one from the disk, once and in the background. From cold, that takes longer than
/// assembling a kernel.
void prefetch_ptxas();

/// Runs one of them. Nothing if it fails for a reason other than a line of the PTX, such as a target it does not know.
std::optional<PtxasOutput> run_ptxas(size_t index, const std::string& ptx, const std::string& target, bool line_info);

}  // namespace tilec::cuda
