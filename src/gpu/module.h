#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "gpu/compile.h"
#include "gpu/thread/program.h"

namespace tilec::gpu {

/// What a kernel's body refers to outside itself.
class ModuleSymbols {
 public:
  /// Adds module-level PTX, once.
  void require(std::string_view definition);
  void require(LibdeviceFunction function, const ir::Op& caller);
  /// The name of a global that holds `text` with a closing zero.
  std::string string_constant(std::string_view text);

  /// All the definitions. Fetches libdevice if need be, or reports its absence at the first call, and inlines its
  /// short functions into `program`.
  std::string link(const ir::Function& function, const Options& options, thread::Program& program) const;

 private:
  std::vector<std::string> definitions_;
  std::vector<LibdeviceFunction> libdevice_;
  const ir::Op* first_libdevice_caller_ = nullptr;
};

/// A kernel's name as a PTX identifier.
std::string entry_name(std::string_view name);
std::string parameter_name(size_t index);
std::string tensor_map_name(size_t index);

/// `ptx` with a directive that keeps the assembler from saving registers for other blocks.
std::string with_all_registers(std::string ptx);
/// `ptx` with a limit on the registers of each thread.
std::string with_most_registers(std::string ptx, int count);

/// The whole PTX file of `kernel`, whose other members are already set.
std::string print_module(const Kernel& kernel, const ir::Function& function, const Options& options,
                         thread::Program& program, const ModuleSymbols& symbols);

}  // namespace tilec::gpu
