#pragma once

#include <string>
#include <vector>

namespace tilec::cuda {

/// The `ptxas` programs that `find_toolkit_programs` finds, best first. They are looked for once.
const std::vector<std::string>& installed_ptxas();

/// Whether the driver can load this one's cubins, which it cannot if they come from a later major version.
bool suits_driver(const std::string& ptxas);

/// Text that differs between releases of this one.
std::string release_of(const std::string& ptxas);

/// Starts reading the likeliest one from the disk, once and in the background. From cold, that takes longer than
/// assembling a kernel.
void prefetch_ptxas();

}  // namespace tilec::cuda
