#pragma once

#include <functional>

#include "cuda/driver.h"

namespace tilec::cuda {

/// Makes a launch of a kernel that waits for the launch before it, ahead of its first access. If both are such kernels,
/// in a stream that is being captured, the graph will start this one as soon as all blocks of the other have begun.
///
/// A trigger in the first kernel would do as much, but it would also release successors that do not wait.
Status launch_overlapping(Stream stream, const std::function<Status()>& launch);

}  // namespace tilec::cuda
