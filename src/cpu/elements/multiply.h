#pragma once

namespace tilec::cpu {

/// The extents of a product of [m, k] by [k, n].
struct ProductShape {
  int m;
  int n;
  int k;
};

/// result = addend + a * b on dense row-major matrices. `result` may be `addend`.
void multiply(float* result, const float* a, const float* b, const float* addend, ProductShape shape);
void multiply(double* result, const double* a, const double* b, const double* addend, ProductShape shape);

}  // namespace tilec::cpu
