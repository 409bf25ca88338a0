// The peer of benchmarks/simt/run.py: the same chain of all-reduces, by CUB and a broadcast.

#include <cub/block/block_reduce.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cuda/functional>

namespace {

template <class T, bool kIsMax, int kThreads>
__device__ T all_reduce(T value) {
  const auto reduce = [&](auto reducer) {
    return kIsMax ? reducer.Reduce(value, cuda::maximum<>()) : reducer.Sum(value);
  };
  if constexpr (kThreads == 32) {
    __shared__ typename cub::WarpReduce<T>::TempStorage storage[4];
    return __shfl_sync(~0U, reduce(cub::WarpReduce<T>(storage[threadIdx.x / 32])), 0);
  } else {
    __shared__ typename cub::BlockReduce<T, kThreads>::TempStorage storage;
    __shared__ T result;
    const T total = reduce(cub::BlockReduce<T, kThreads>(storage));
    if (threadIdx.x == 0) result = total;
    __syncthreads();
    return result;
  }
}

template <class T, bool kIsMax, int kThreads>
__global__ void __launch_bounds__(kThreads == 32 ? 128 : kThreads) chain(T* values, T factor, int rounds) {
  T* const place = values + blockIdx.x * blockDim.x + threadIdx.x;
  const T own = *place;
  T value = own;
  for (int round = 0; round < rounds; round += 16) {
#pragma unroll
    for (int i = 0; i < 16; ++i) value = all_reduce<T, kIsMax, kThreads>(value) * factor + own;
  }
  *place = value;
}

template <class T, bool kIsMax, int kThreads = 32>
void launch(int threads, int blocks, void* values, double factor, int rounds) {
  if (threads == kThreads) {
    chain<T, kIsMax, kThreads><<<blocks, threads == 32 ? 128 : threads>>>(static_cast<T*>(values), factor, rounds);
  } else if constexpr (kThreads < 1024) {
    launch<T, kIsMax, 2 * kThreads>(threads, blocks, values, factor, rounds);
  }
}

}  // namespace

/// `kind` is 0 for a sum of floats, 1 for their maximum, and 2 for a sum of integers.
extern "C" void launch_chain(int kind, int threads, int blocks, void* values, double factor, int rounds) {
  constexpr void (*kLaunchers[])(int, int, void*, double, int) = {launch<float, false>, launch<float, true>,
                                                                  launch<int, false>};
  kLaunchers[kind](threads, blocks, values, factor, rounds);
}
