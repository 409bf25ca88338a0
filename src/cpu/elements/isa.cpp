#include "cpu/elements/isa.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

namespace tilec::cpu {
namespace {

Isa detect_isa() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) {
    return Isa::Portable;
  }
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return avx512 ? Isa::Avx512 : Isa::Avx2;
#else
  return Isa::Portable;
#endif
}

Isa allowed_isa() {
  const char* setting = std::getenv("TILEC_CPU_ISA");
  const std::string_view name = setting != nullptr ? setting : "";
  if (name == "portable") return Isa::Portable;
  return name == "avx2" ? Isa::Avx2 : Isa::Avx512;
}

}  // namespace

Isa host_isa() {
  static const Isa isa = std::min(detect_isa(), allowed_isa());
  return isa;
}

}  // namespace tilec::cpu
