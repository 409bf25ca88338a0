// Compiles and runs three kernels from a Python file, on the GPU if there is one and otherwise on the CPU.

#include <tilec/tilec.h>

#include <cmath>
#include <cstdio>
#include <list>
#include <span>
#include <vector>

#include "gpu_memory.h"

namespace {

constexpr int kSide = 100;
constexpr int kCount = kSide * kSide;

bool on_gpu = false;

/// A matrix of small integers, which every precision multiplies exactly.
std::span<float> make_matrix(int period) {
  static std::list<std::vector<float>> on_host;
  float* data =
      on_gpu ? static_cast<float*>(allocate_for_gpu(kCount * sizeof(float))) : on_host.emplace_back(kCount).data();
  for (int i = 0; i < kCount; ++i) data[i] = static_cast<float>(i % period);
  return {data, kCount};
}

template <class Expected>
bool check(const char* name, std::span<const float> result, const Expected& expected) {
  if (on_gpu) wait_for_gpu();
  bool is_right = true;
  for (int i = 0; i < kCount; ++i) is_right &= std::abs(result[i] - expected(i / kSide, i % kSide)) < 1e-5F;
  std::printf("%s is %s\n", name, is_right ? "right" : "wrong");
  return is_right;
}

bool run(const char* path) {
  on_gpu = tilec::default_device() == TILEC_CUDA && start_gpu();
  const tilec::Place place = on_gpu ? tilec::on_stream(nullptr) : tilec::on_cpu();
  const tilec::Module module = tilec::Module::from_file(path);
  const std::span<float> a = make_matrix(7), b = make_matrix(11), out = make_matrix(1);

  const tilec::Kernel add = module.kernel("add_kernel").with("BLOCK", 1024);
  add.launch(place, {tilec::cdiv(kCount, 1024)}, a, b, out, kCount);
  bool is_right = check("add", out, [&](int row, int col) { return a[row * kSide + col] + b[row * kSide + col]; });

  module.kernel("softmax_kernel").launch(place, {kSide}, a, out, kSide, 128, tilec::named("num_warps", 2));
  is_right &= check("softmax", out, [&](int row, int col) {
    float total = 0;
    for (const float x : a.subspan(row * kSide, kSide)) total += std::exp(x);
    return std::exp(a[row * kSide + col]) / total;
  });

  // The autotuner chooses BM and BN, so the grid is a function of them.
  const auto grid = [](tilec::Meta meta) {
    return tilec::Grid{tilec::cdiv(kSide, meta["BM"]), tilec::cdiv(kSide, meta["BN"])};
  };
  module.kernel("matmul_kernel").launch(place, grid, a, b, out, kSide, kSide, kSide);
  is_right &= check("matmul", out, [&](int row, int col) {
    float total = 0;
    for (int k = 0; k < kSide; ++k) total += a[row * kSide + k] * b[k * kSide + col];
    return total;
  });
  return is_right;
}

}  // namespace

int main() {
  try {
    return run(KERNELS) ? 0 : 1;
  } catch (const tilec::Failure& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
