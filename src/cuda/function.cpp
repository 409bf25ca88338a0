#include "cuda/function.h"

#include "cuda/device.h"
#include "cuda/long_call.h"
#include "support/error.h"

namespace tilec::cuda {
namespace {

// CUfunction_attribute
constexpr int kMaxThreadsPerBlock = 0;
constexpr int kStaticSharedBytes = 1;
constexpr int kLocalBytes = 3;
constexpr int kRegisters = 4;
constexpr int kMaxDynamicSharedBytes = 8;

constexpr int kSharedBytesWithoutOptIn = 48 * 1024;

int attribute_of(FunctionHandle function, int attribute) {
  int value = 0;
  check(driver().cuFuncGetAttribute(&value, attribute, function), "reading a kernel's attributes");
  return value;
}

std::pair<Status, ModuleHandle> load_module(const std::string& code, Context context) {
  const bool is_cubin = code.starts_with("\177ELF");
  return interruptibly(is_cubin ? std::string_view() : code, [code, context] {
    driver().cuCtxSetCurrent(context);
    const RelaxedCapture relaxed;
    ModuleHandle module = nullptr;
    const Status status = driver().cuModuleLoadData(&module, code.data());
    return std::pair(status, module);
  });
}

}  // namespace

std::optional<Function> load_function(const std::string& code, const std::string& entry, int threads,
                                      int shared_bytes) {
  const Driver& api = driver();
  const ActiveContext active = current_context();
  const RelaxedCapture relaxed;

  const auto [status, module] = load_module(code, active.context);
  for (const Status refusal : {kInvalidImage, kNoBinaryForGpu, kUnsupportedPtxVersion, kJitCompilerNotFound}) {
    if (status == refusal) return std::nullopt;
  }
  if (status != kSuccess) fail(status, "loading " + entry);

  Function function{.context = active.context,
                    .threads = static_cast<unsigned>(threads),
                    .shared_bytes = static_cast<unsigned>(shared_bytes)};
  check(api.cuModuleGetFunction(&function.handle, module, entry.c_str()), "finding a kernel in its module");
  function.registers = attribute_of(function.handle, kRegisters);
  function.local_bytes = attribute_of(function.handle, kLocalBytes);
  function.max_threads = attribute_of(function.handle, kMaxThreadsPerBlock);
  if (threads > function.max_threads) throw OutOfResources("threads", threads, function.max_threads);

  const int total_shared = shared_bytes + attribute_of(function.handle, kStaticSharedBytes);
  if (total_shared > active.device->shared_bytes_per_block) {
    throw OutOfResources("shared memory", total_shared, active.device->shared_bytes_per_block);
  }
  if (total_shared > kSharedBytesWithoutOptIn) {
    check(api.cuFuncSetAttribute(function.handle, kMaxDynamicSharedBytes, shared_bytes), "reserving shared memory");
  }
  return function;
}

}  // namespace tilec::cuda
