#pragma once

// Code that has run only in the simulator is not a default on a real GPU, until `tilec selftest` has passed there.

#include <string>

#include "cuda/device.h"
#include "runtime/settings.h"

namespace tilec::runtime {

/// The file that says it has passed, for this model of GPU, driver and release.
std::string selftest_record(const std::string& cache_folder, const cuda::Device& gpu);

/// Whether code for this target may use Blackwell's own instructions. If only the test is missing, it says so once.
bool uses_blackwell_code(const Destination& target, const Settings& settings);

}  // namespace tilec::runtime
