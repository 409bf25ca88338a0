// A libFuzzer target for the parser, the native host and the front end; run.sh builds it. Whatever the text, each of
// them must give a result or a CompileError.

#include <cstdint>
#include <string>
#include <vector>

#include "frontend/lower.h"
#include "frontend/native_host.h"

namespace {

using namespace tilec::frontend;

/// A name that starts with n, m, k or s is an integer, and any other run-time parameter is a pointer.
Argument guess_argument(const KernelParameter& parameter) {
  if (parameter.is_constexpr) return Argument::constant(Value::integer(16));
  const bool is_count =
      std::string_view("nmks").find(static_cast<char>(parameter.name[0] | 0x20)) != std::string_view::npos;
  return Argument::scalar(is_count ? Type::of(DType::Int32) : Type::pointer_to(DType::Fp32), 16);
}

template <class Action>
void allowing_refusal(const Action& action) {
  try {
    action();
  } catch (const tilec::CompileError&) {
    return;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  allowing_refusal([&] {
    NativeHost host;
    NativeModule& module = host.load_string({data, data + size});
    for (const std::string& name : host.kernel_names(module)) {
      allowing_refusal([&] {
        const NativeKernel kernel = host.kernel(module, name);
        std::vector<Argument> arguments;
        for (const KernelParameter& parameter : kernel.parameters) arguments.push_back(guess_argument(parameter));
        lower(host, kernel.function, arguments);
        host.tuning(kernel);
        host.heuristics(kernel);
      });
    }
  });
  return 0;
}
