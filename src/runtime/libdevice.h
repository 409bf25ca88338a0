#pragma once

#include "gpu/compile.h"
#include "runtime/settings.h"

namespace tilec::runtime {

/// Gets libdevice functions from NVRTC, and keeps them in memory and in the disk cache.
gpu::LibdeviceProvider libdevice_provider(const Settings& settings, bool flush_subnormals);

}  // namespace tilec::runtime
