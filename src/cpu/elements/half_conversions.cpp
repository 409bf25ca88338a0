#include "cpu/elements/half_conversions.h"

#include "cpu/elements/isa.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace tilec::cpu {

#if defined(__x86_64__)
namespace {

constexpr size_t kLanes = 8;

[[gnu::target("avx2,f16c")]] void widen(void* result, const void* const* operands, size_t count) {
  const auto* in = static_cast<const uint16_t*>(operands[0]);
  auto* out = static_cast<float*>(result);
  size_t i = 0;
#pragma GCC unroll 4
  for (; i < count / kLanes * kLanes; i += kLanes) {
    _mm256_storeu_ps(out + i, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(in + i))));
  }
  for (; i < count; ++i) out[i] = _cvtsh_ss(in[i]);
}

[[gnu::target("avx2,f16c")]] void narrow(void* result, const void* const* operands, size_t count) {
  const auto* in = static_cast<const float*>(operands[0]);
  auto* out = static_cast<uint16_t*>(result);
  // The GPU gives one pattern for every NaN, where the instruction would keep the sign and the payload.
  const __m256 nan = _mm256_castsi256_ps(_mm256_set1_epi32(0x7FFFFFFF));
  size_t i = 0;
#pragma GCC unroll 4
  for (; i < count / kLanes * kLanes; i += kLanes) {
    const __m256 values = _mm256_loadu_ps(in + i);
    const __m256 canonical = _mm256_blendv_ps(values, nan, _mm256_cmp_ps(values, values, _CMP_UNORD_Q));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out + i), _mm256_cvtps_ph(canonical, _MM_FROUND_TO_NEAREST_INT));
  }
  for (; i < count; ++i) out[i] = float_to_f16(in[i]);
}

}  // namespace

// Every processor with AVX2 has F16C.
ElementLoop native_half_widening() { return host_isa() >= Isa::Avx2 ? widen : nullptr; }
ElementLoop native_half_narrowing() { return host_isa() >= Isa::Avx2 ? narrow : nullptr; }
#else
ElementLoop native_half_widening() { return nullptr; }
ElementLoop native_half_narrowing() { return nullptr; }
#endif

}  // namespace tilec::cpu
