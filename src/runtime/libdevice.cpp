#include "runtime/libdevice.h"

#include <fmt/core.h>

#include <map>
#include <mutex>

#include "cuda/nvrtc.h"
#include "runtime/disk_cache.h"

namespace tilec::runtime {
namespace {

const char* c_type(ir::Scalar scalar) {
  if (scalar == ir::Scalar::F32) return "float";
  if (scalar == ir::Scalar::F64) return "double";
  return scalar == ir::Scalar::I64 ? "long long" : "int";
}

std::string wrapper_of(const gpu::LibdeviceFunction& function) {
  std::string parameters;
  std::string arguments;
  for (size_t i = 0; i < function.operands.size(); ++i) {
    parameters += fmt::format("{}{} x{}", i > 0 ? ", " : "", c_type(function.operands[i]), i);
    arguments += fmt::format("{}x{}", i > 0 ? ", " : "", i);
  }
  return fmt::format(
      "extern \"C\" __device__ {0} {1}({2});\n"
      "extern \"C\" __device__ {0} tilec{1}({2}) {{ return {1}({3}); }}\n",
      c_type(function.result), function.symbol, parameters, arguments);
}

std::string provide(const std::vector<gpu::LibdeviceFunction>& functions, const Settings& settings,
                    bool flush_subnormals) {
  // Functions share private helpers and tables, so each set is compiled as a whole, in a fixed order.
  std::map<std::string, std::string> wrappers;
  for (const gpu::LibdeviceFunction& function : functions) wrappers.emplace(function.symbol, wrapper_of(function));
  std::string source = fmt::format("// ftz={}\n", flush_subnormals);
  std::string names;
  for (const auto& [symbol, wrapper] : wrappers) {
    source += wrapper;
    names += (names.empty() ? "" : ", ") + symbol;
  }

  // The lock is held while NVRTC runs, since the configs that compile in parallel all want the same text.
  static std::mutex mutex;
  static auto& known = *new std::map<std::string, std::string>;
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find(source); found != known.end()) return found->second;

  const CacheEntry entry(settings, "libdevice", fmt::format("tilec {} libdevice\n{}", build_identity(), source));
  std::optional<Files> files = entry.load();
  if (!files) {
    files = Files{{"ptx", cuda::compile_device_functions(source, "libdevice (" + names + ")", flush_subnormals)}};
    entry.store(*files);
  }
  return known[source] = (*files)["ptx"];
}

}  // namespace

gpu::LibdeviceProvider libdevice_provider(const Settings& settings, bool flush_subnormals) {
  return [settings, flush_subnormals](const std::vector<gpu::LibdeviceFunction>& functions) {
    return provide(functions, settings, flush_subnormals);
  };
}

}  // namespace tilec::runtime
