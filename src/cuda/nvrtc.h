#pragma once

#include <string>

namespace tilec::cuda {

/// Compiles CUDA C++ `__device__` functions, which may call libdevice, to PTX that can be spliced into a module: it has
/// no `.version`, `.target` or `.address_size`, and exports nothing, so the assembler is free to inline all of it.
/// Throws Error, naming `purpose`, if NVRTC is absent or the source does not compile.
std::string compile_device_functions(const std::string& source, const std::string& purpose, bool flush_subnormals);

}  // namespace tilec::cuda
