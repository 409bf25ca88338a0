#pragma once

#include <cstdint>

namespace tilec::cpu {

/// The vector instructions that loops are built for. Portable is whatever the compiler targets by default.
enum class Isa : uint8_t { Portable, Avx2, Avx512 };

/// The best that this processor has, unless the variable TILEC_CPU_ISA names a lower one: `portable` or `avx2`.
Isa host_isa();

#if defined(__x86_64__)
#define TILEC_BUILD_AVX2 [[gnu::flatten, gnu::target("avx2,fma,bmi2")]]
#define TILEC_BUILD_AVX512 [[gnu::flatten, gnu::target("avx2,fma,bmi2,avx512f,avx512bw,avx512dq,avx512vl")]]
#else
#define TILEC_BUILD_AVX2 [[gnu::flatten]]
#define TILEC_BUILD_AVX512 [[gnu::flatten]]
#endif

/// `Body::run`, with all that it calls, compiled once for each instruction set.
template <class Body, class Function = decltype(Body::run)>
struct Builds;

template <class Body, class Result, class... Arguments>
struct Builds<Body, Result(Arguments...)> {
  [[gnu::flatten]] static Result portable(Arguments... arguments) { return Body::run(arguments...); }
  TILEC_BUILD_AVX2 static Result avx2(Arguments... arguments) { return Body::run(arguments...); }
  TILEC_BUILD_AVX512 static Result avx512(Arguments... arguments) { return Body::run(arguments...); }
};

/// The build of `Body::run` for this processor.
template <class Body>
auto* best_build() {
#if defined(__x86_64__)
  const Isa isa = host_isa();
  if (isa == Isa::Avx512) return &Builds<Body>::avx512;
  if (isa == Isa::Avx2) return &Builds<Body>::avx2;
#endif
  return &Builds<Body>::portable;
}

/// Calls `visit` with a value of the unsigned type of 1, 2, 4 or 8 bytes.
template <class Visit>
auto with_unsigned(int bytes, const Visit& visit) {
  switch (bytes) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    default: return visit(uint64_t{});
  }
}

}  // namespace tilec::cpu
