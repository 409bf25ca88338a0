#include "cpu/elements/multiply.h"

#include <cstddef>
#include <cstring>

#include "cpu/elements/isa.h"

namespace tilec::cpu {
namespace {

template <class T>
struct Product {
  T* result;
  const T* a;
  const T* b;
  const T* addend;
  ptrdiff_t m;
  ptrdiff_t n;
  ptrdiff_t k;
};

/// Computes kRows by kVectors vectors of the result, which stay in registers for the whole of k.
template <class T, int kBytes, int kRows, int kVectors>
void multiply_block(const Product<T>& p, ptrdiff_t row, ptrdiff_t column) {
  using Vector [[gnu::vector_size(kBytes)]] = T;
  constexpr ptrdiff_t kLanes = kBytes / sizeof(T);
  const auto at = [&](int r, int v) { return (row + r) * p.n + column + v * kLanes; };
  Vector sums[kRows][kVectors];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) std::memcpy(&sums[r][v], p.addend + at(r, v), kBytes);
  }
  for (ptrdiff_t k = 0; k < p.k; ++k) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      Vector b;
      std::memcpy(&b, p.b + k * p.n + column + v * kLanes, kBytes);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) sums[r][v] += p.a[(row + r) * p.k + k] * b;
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) std::memcpy(p.result + at(r, v), &sums[r][v], kBytes);
  }
}

/// Computes as many panels of kVectors as fit from `column` on, and returns the first column that is left.
template <class T, int kBytes, int kRows, int kVectors>
ptrdiff_t multiply_panels(const Product<T>& p, ptrdiff_t column) {
  constexpr ptrdiff_t kWidth = kVectors * (kBytes / sizeof(T));
  for (; column + kWidth <= p.n; column += kWidth) {
    ptrdiff_t row = 0;
    for (; row + kRows <= p.m; row += kRows) multiply_block<T, kBytes, kRows, kVectors>(p, row, column);
    for (; row < p.m; ++row) multiply_block<T, kBytes, 1, kVectors>(p, row, column);
  }
  return column;
}

template <class T, int kBytes>
struct Multiply {
  static void run(Product<T> p) {
    // Only AVX-512 has the registers for 16 sums.
    ptrdiff_t column = multiply_panels < T, kBytes, 4, kBytes == 64 ? 4 : 2 > (p, 0);
    column = multiply_panels<T, kBytes, 8, 1>(p, column);
    for (; column < p.n; ++column) {
      for (ptrdiff_t row = 0; row < p.m; ++row) {
        T sum = p.addend[row * p.n + column];
        for (ptrdiff_t k = 0; k < p.k; ++k) sum += p.a[row * p.k + k] * p.b[k * p.n + column];
        p.result[row * p.n + column] = sum;
      }
    }
  }
};

template <class T>
void dispatch(const Product<T>& product) {
  switch (host_isa()) {
    case Isa::Avx512: return Builds<Multiply<T, 64>>::avx512(product);
    case Isa::Avx2: return Builds<Multiply<T, 32>>::avx2(product);
    case Isa::Portable: return Builds<Multiply<T, 16>>::portable(product);
  }
}

}  // namespace

void multiply(float* result, const float* a, const float* b, const float* addend, ProductShape shape) {
  dispatch<float>({result, a, b, addend, shape.m, shape.n, shape.k});
}

void multiply(double* result, const double* a, const double* b, const double* addend, ProductShape shape) {
  dispatch<double>({result, a, b, addend, shape.m, shape.n, shape.k});
}

}  // namespace tilec::cpu
