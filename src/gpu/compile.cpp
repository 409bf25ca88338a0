#include "gpu/compile.h"

namespace tilec::gpu {

int shared_memory_limit(int capability) {
  if (capability == 80 || capability == 87) return 163 * 1024;
  return capability >= 90 && capability < 120 ? 227 * 1024 : 99 * 1024;
}

Kernel compile(const ir::Function& source, const Options& /*options*/) {
  throw CompileError({}, "no GPU back end is built in, so " + source.name() + " runs only on the CPU");
}

}  // namespace tilec::gpu
