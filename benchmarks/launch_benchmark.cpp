// Times warm launches of a tiny vector add, and prints microseconds as JSON. It takes workloads/streaming.py.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <limits>

#include "cuda/assembler.h"
#include "cuda/device.h"
#include "cuda/function.h"
#include "tilec/tilec.h"

namespace {

using namespace tilec;

/// The same parameters and work as the kernel that tilec launches.
constexpr const char* kAddPtx = R"(.version 8.0
.target sm_80
.address_size 64
.visible .entry add(.param .u64 a, .param .u64 b, .param .u64 out, .param .u32 n) .reqntid 128 {
  .reg .pred done; .reg .u32 i, count; .reg .u64 at, address; .reg .f32 x, y;
  mov.u32 i, %tid.x;
  ld.param.u32 count, [n];
  setp.ge.u32 done, i, count;
  @done ret;
  mul.wide.u32 at, i, 4;
  ld.param.u64 address, [a];
  add.u64 address, address, at;
  ld.global.f32 x, [address];
  ld.param.u64 address, [b];
  add.u64 address, address, at;
  ld.global.f32 y, [address];
  add.f32 x, x, y;
  ld.param.u64 address, [out];
  add.u64 address, address, at;
  st.global.f32 [address], x;
  ret;
})";

constexpr int kElements = 64;

/// The best of many batches, each short enough not to fill the GPU's queue. The Python figures are taken the same way.
template <class Launch>
double microseconds_for(const Launch& launch) {
  constexpr int kBatches = 20;
  constexpr int kLaunches = 500;
  double best = std::numeric_limits<double>::max();
  for (int batch = 0; batch < kBatches; ++batch) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kLaunches; ++i) launch();
    cuda::synchronize(nullptr);
    best = std::min(best, std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }
  return best / kLaunches;
}

double time_bare_launch(uint64_t address) {
  const std::string target = "sm_" + std::to_string(cuda::current_context().device->capability);
  const std::string cubin = cuda::assemble(kAddPtx, target, cuda::Assembler::Driver, {.line_info = false}).cubin;
  const cuda::FunctionHandle function = cuda::load_function(cubin, "add", 128, 0).value().handle;
  const auto launch_kernel = cuda::driver().cuLaunchKernel;
  int count = kElements;
  void* parameters[] = {&address, &address, &address, &count};
  return microseconds_for(
      [&] { cuda::check(launch_kernel(function, 1, 1, 1, 128, 1, 1, 0, nullptr, parameters, nullptr), "launching"); });
}

double time_tilec_launch(const char* path, uint64_t address) {
  const Kernel add = Module::from_file(path).kernel("add_kernel").with("BLOCK", kElements);
  auto* data = reinterpret_cast<float*>(address);
  return microseconds_for([&] { add.launch(on_stream(), {1}, data, data, data, kElements); });
}

}  // namespace

int main(int count, char** words) {
  if (count != 2) return std::fputs("usage: launch_benchmark workloads/streaming.py\n", stderr), 2;
  try {
    const cuda::Buffer buffer(kElements * sizeof(float));
    cuda::fill_zero(buffer.address(), buffer.bytes(), nullptr);
    double bare = std::numeric_limits<double>::max();
    double ours = bare;
    for (int round = 0; round < 3; ++round) {  // In turn, so that both see the same clocks.
      bare = std::min(bare, time_bare_launch(buffer.address()));
      ours = std::min(ours, time_tilec_launch(words[1], buffer.address()));
    }
    std::printf("{\"bare_us\": %.3f, \"tilec_us\": %.3f}\n", bare, ours);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
