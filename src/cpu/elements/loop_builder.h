#pragma once

#include <utility>

#include "cpu/elements/isa.h"
#include "cpu/elements/loops.h"

namespace tilec::cpu {

/// An ElementLoop that applies a lambda without captures, whose parameter and result types are those of the arrays.
template <class Lambda, class Call = decltype(&Lambda::operator())>
struct MapElements;

template <class Lambda, class Result, class... Operands>
struct MapElements<Lambda, Result (Lambda::*)(Operands...) const> {
  static void run(void* result, const void* const* operands, size_t count) {
    unpack(static_cast<Result*>(result), operands, count, std::index_sequence_for<Operands...>{});
  }

 private:
  template <size_t... kIndex>
  static void unpack(Result* result, const void* const* operands, size_t count, std::index_sequence<kIndex...>) {
    map(result, count, static_cast<const Operands*>(operands[kIndex])...);
  }
  static void map(Result* result, size_t count, const Operands*... operands) {
#pragma omp simd
    for (size_t i = 0; i < count; ++i) result[i] = Lambda{}(operands[i]...);
  }
};

/// The loop of a lambda. If `kTuned`, it is built for each instruction set; the rest save on compile time and size.
template <bool kTuned = true, class Lambda>
ElementLoop loop_of(Lambda) {
  if constexpr (kTuned) {
    return best_build<MapElements<Lambda>>();
  } else {
    return &Builds<MapElements<Lambda>>::portable;
  }
}

}  // namespace tilec::cpu
