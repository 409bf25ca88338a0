#pragma once

// The part of the CUDA driver API that tilec uses. It is declared here, and opened at run time, so that neither
// building nor running on a CPU needs CUDA. Names and numbers are those of cuda.h.

#include <cstddef>
#include <cstdint>
#include <string>

namespace tilec::cuda {

using Status = int;
using Context = struct ContextHandle*;
using ModuleHandle = struct OpaqueModule*;
using FunctionHandle = struct OpaqueFunction*;
using LinkState = struct LinkStateHandle*;
using Stream = struct StreamHandle*;
using EventHandle = struct OpaqueEvent*;
using Address = unsigned long long;

inline constexpr Status kSuccess = 0;
inline constexpr Status kInvalidImage = 200;
inline constexpr Status kNoBinaryForGpu = 209;
inline constexpr Status kJitCompilerNotFound = 221;
inline constexpr Status kUnsupportedPtxVersion = 222;

/// CUDA 12.0, in cuDriverGetVersion's form: the first with tensor maps and sm_90a.
inline constexpr int kOldestDriver = 12000;

/// CUlaunchAttribute, for one whose value is an integer.
struct LaunchAttribute {
  static constexpr int kCooperative = 2, kStartsEarly = 6;

  int id = 0;
  alignas(8) int value[16] = {};
};

using GraphNode = struct OpaqueNode*;

/// CUgraphEdgeData
struct GraphEdge {
  uint8_t from_port = 0, to_port = 0, type = 0, reserved[5] = {};
  bool operator==(const GraphEdge&) const = default;
};

/// CUlaunchConfig
struct LaunchConfig {
  unsigned grid[3], block[3], shared_bytes;
  Stream stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

// Name, the suffix of the exported symbol, and parameters.
#define TILEC_DRIVER_FUNCTIONS(X)                                                                                     \
  X(cuInit, "", unsigned)                                                                                             \
  X(cuGetErrorName, "", Status, const char**)                                                                         \
  X(cuGetErrorString, "", Status, const char**)                                                                       \
  X(cuDeviceGetCount, "", int*)                                                                                       \
  X(cuDeviceGet, "", int*, int)                                                                                       \
  X(cuDeviceGetName, "", char*, int, int)                                                                             \
  X(cuDeviceGetAttribute, "", int*, int, int)                                                                         \
  X(cuDevicePrimaryCtxRetain, "", Context*, int)                                                                      \
  X(cuCtxGetCurrent, "", Context*)                                                                                    \
  X(cuCtxSetCurrent, "", Context)                                                                                     \
  X(cuCtxGetDevice, "", int*)                                                                                         \
  X(cuLinkCreate, "_v2", unsigned, int*, void**, LinkState*)                                                          \
  X(cuLinkAddData, "_v2", LinkState, int, void*, size_t, const char*, unsigned, int*, void**)                         \
  X(cuLinkComplete, "", LinkState, void**, size_t*)                                                                   \
  X(cuLinkDestroy, "", LinkState)                                                                                     \
  X(cuModuleLoadData, "", ModuleHandle*, const void*)                                                                 \
  X(cuModuleGetFunction, "", FunctionHandle*, ModuleHandle, const char*)                                              \
  X(cuFuncGetAttribute, "", int*, int, FunctionHandle)                                                                \
  X(cuFuncSetAttribute, "", FunctionHandle, int, int)                                                                 \
  X(cuLaunchKernel, "", FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream, \
    void**, void**)                                                                                                   \
  X(cuLaunchKernelEx, "", const LaunchConfig*, FunctionHandle, void**, void**)                                        \
  X(cuTensorMapEncodeTiled, "", void*, int, uint32_t, void*, const uint64_t*, const uint64_t*, const uint32_t*,       \
    const uint32_t*, int, int, int, int)                                                                              \
  X(cuTensorMapEncodeIm2col, "", void*, int, uint32_t, void*, const uint64_t*, const uint64_t*, const int*,           \
    const int*, uint32_t, uint32_t, const uint32_t*, int, int, int, int)                                              \
  X(cuPointerGetAttribute, "", void*, int, Address)                                                                   \
  X(cuMemAlloc, "_v2", Address*, size_t)                                                                              \
  X(cuMemFree, "_v2", Address)                                                                                        \
  X(cuMemcpyAsync, "", Address, Address, size_t, Stream)                                                              \
  X(cuMemsetD8Async, "", Address, unsigned char, size_t, Stream)                                                      \
  X(cuStreamSynchronize, "", Stream)                                                                                  \
  X(cuStreamWaitEvent, "", Stream, EventHandle, unsigned)                                                             \
  X(cuStreamIsCapturing, "", Stream, int*)                                                                            \
  X(cuThreadExchangeStreamCaptureMode, "", int*)                                                                      \
  X(cuEventCreate, "", EventHandle*, unsigned)                                                                        \
  X(cuEventRecord, "", EventHandle, Stream)                                                                           \
  X(cuEventSynchronize, "", EventHandle)                                                                              \
  X(cuEventElapsedTime, "", float*, EventHandle, EventHandle)                                                         \
  X(cuEventDestroy, "_v2", EventHandle)

struct Driver {
#define TILEC_FIELD(name, suffix, ...) Status (*name)(__VA_ARGS__) = nullptr;
  TILEC_DRIVER_FUNCTIONS(TILEC_FIELD)
#undef TILEC_FIELD

  // From CUDA 12.3 on, and null before.
  Status (*capture_info)(Stream, int*, uint64_t*, void*, const GraphNode**, const GraphEdge**, size_t*) = nullptr;
  Status (*set_capture_dependencies)(Stream, GraphNode*, const GraphEdge*, size_t, unsigned) = nullptr;

  int version = 0;  ///< 1000 * major + 10 * minor
  int device_count = 0;
};

// The driver is libcuda.so.1: the file that TILEC_LIBCUDA names, the one in the folder TRITON_LIBCUDA_PATH, or the
// system's. Opening it is harmless. Starting it is not, and survey.h has the questions that do not.

/// As Driver::version, or 0 if there is no driver. It does not start it.
int driver_version();

/// Whether tilec or anything else in this process has started the driver, or tried to. It does not start it.
bool driver_started();

/// Starts the driver, and says whether the machine has an NVIDIA GPU, usable or not.
bool start_finds_gpu();

/// Whether `driver` would return.
bool driver_usable();

/// As `driver`, but without the shortcut.
const Driver& start_driver();

/// Throws LaunchError, saying why, if there is no usable driver or no GPU.
inline const Driver& driver() {
  static const Driver& started = start_driver();
  return started;
}

/// Throws LaunchError with the driver's name for `status`. `doing` completes "CUDA failed while ...".
[[noreturn]] void fail(Status status, const std::string& doing);

inline void check(Status status, const char* doing) {
  if (status != kSuccess) fail(status, doing);
}

/// A driver version as people write it, such as "12.4".
std::string version_text(int version);

}  // namespace tilec::cuda
