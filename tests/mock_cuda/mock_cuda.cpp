// A stand-in for libcuda that runs kernels in the simulator, so that the whole GPU launch path is tested with no GPU.
// Select it with TILEC_LIBCUDA. It refuses what the real driver refuses: work with no context, a function from another
// context, large shared memory without opting in, waiting during a graph capture, and any use in a child that was
// forked after it started.
//
// MOCK_CUDA_GPUS lists compute capabilities (default "90"), MOCK_CUDA_VERSION gives the driver's version, and
// MOCK_CUDA_INIT what cuInit returns. Tests read and set the rest through `mock_cuda_state`.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "cuda/driver.h"
#include "sim/simulator.h"
#include "sim/tensor_map.h"

namespace tilec::cuda {

struct ContextHandle {
  int device = 0;
  int capability = 0;
};
struct OpaqueModule {
  Context context;
  sim::Module code;
};
struct OpaqueFunction {
  ModuleHandle module;
  std::string name;
  int shared_limit = 48 * 1024;
};
struct LinkStateHandle {
  std::map<int, char*> options;
  std::string image;
};
struct OpaqueEvent {
  int64_t time = 0;
  Stream stream = nullptr;
};

namespace {

constexpr Status kInvalidValue = 1, kNotInitialised = 3, kNoDevice = 100, kInvalidDevice = 101, kInvalidContext = 201,
                 kInvalidPtx = 218, kInvalidHandle = 400, kNotFound = 500, kLaunchFailed = 719,
                 kCaptureUnsupported = 900;
constexpr std::string_view kImageMagic = "mock cubin\n";

/// Mirrored by tests/runtime/harness.py.
struct State {
  std::atomic<int64_t> executes = 1;  ///< At 0, a launch returns at once, so that the host's own cost can be timed.
  std::atomic<int64_t> capturing, links, loads, launches, cooperative_launches, tensor_maps, last_stream, last_device;
  std::atomic<int64_t> clock;  ///< In microseconds. A launch takes one for each program.
  std::atomic<int64_t> started_by, contexts, early_launches;
  std::atomic<int64_t> waits, last_waiter, last_awaited;  ///< Of one stream for another.
} state;

int setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::atoi(text) : otherwise;
}

std::vector<ContextHandle>& gpus() {
  static std::vector<ContextHandle> all = [] {
    const char* list = std::getenv("MOCK_CUDA_GPUS");
    std::vector<ContextHandle> parsed;
    for (char* at = const_cast<char*>(list != nullptr ? list : "90"); *at != '\0'; at += *at == ',' ? 1 : 0) {
      parsed.push_back({static_cast<int>(parsed.size()), static_cast<int>(std::strtol(at, &at, 10))});
    }
    return parsed;
  }();
  return all;
}

thread_local Context current = nullptr;
thread_local int capture_mode = 0;

struct Allocation {
  size_t bytes;
  Context context;
};
std::mutex allocations_mutex;
auto& allocations = *new std::map<uint64_t, Allocation>;

std::optional<sim::MemoryRange> allocation_at(uint64_t address, Context context) {
  const std::scoped_lock lock(allocations_mutex);
  const auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return std::nullopt;
  const auto& [start, allocation] = *std::prev(after);
  if (address - start >= allocation.bytes || allocation.context != context) return std::nullopt;
  return sim::MemoryRange{start, allocation.bytes};
}

Status may_work() { return current == nullptr ? kInvalidContext : kSuccess; }
Status may_wait() { return state.capturing != 0 ? kCaptureUnsupported : may_work(); }
Status may_allocate() { return capture_mode == 2 ? may_work() : may_wait(); }

template <class T, class U>
Status give(T* out, U value, Status status = kSuccess) {
  if (status == kSuccess) *out = value;
  return status;
}

/// Loaded code is never unloaded. Keeping it reachable tells a leak checker so.
template <class T>
T* keep(T* object) {
  static auto& kept = *new std::vector<T*>;
  const std::scoped_lock lock(allocations_mutex);
  return kept.emplace_back(object);
}

Status launch(FunctionHandle function, std::array<uint32_t, 3> grid, uint32_t threads, uint32_t shared, Stream stream,
              void** parameters) {
  if (state.executes.load(std::memory_order_relaxed) == 0) return kSuccess;
  if (function->module->context != current) return current == nullptr ? kInvalidContext : kInvalidHandle;
  if (static_cast<int>(shared) > function->shared_limit || std::ranges::count(grid, 0U) > 0) return kInvalidValue;
  ++state.launches;
  state.last_stream = reinterpret_cast<intptr_t>(stream);
  state.last_device = current->device;
  if (state.capturing != 0) return kSuccess;
  state.clock += int64_t{grid[0]} * grid[1] * grid[2];
  try {
    const sim::Module& code = function->module->code;
    sim::Launch simulated{.grid = grid, .block = {threads, 1, 1}, .shared_bytes = shared};
    simulated.parameters = {parameters, code.parameter_sizes(function->name).size()};
    simulated.find_memory = [context = current](uint64_t address) { return allocation_at(address, context); };
    code.run(function->name, simulated);
    return kSuccess;
  } catch (const Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return kLaunchFailed;
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void* mock_cuda_state() { return &state; }

Status cuDriverGetVersion(int* version) { return give(version, setting("MOCK_CUDA_VERSION", 13020)); }
Status cuInit(unsigned) {
  if (state.started_by != 0 && state.started_by != getpid()) return kNotInitialised;
  state.started_by = getpid();
  return setting("MOCK_CUDA_INIT", gpus().empty() ? kNoDevice : kSuccess);
}
Status cuGetErrorName(Status, const char** name) { return give(name, "CUDA_ERROR_MOCK"); }
Status cuGetErrorString(Status status, const char** text) {
  thread_local std::string buffer;
  buffer = "mock status " + std::to_string(status);
  return give(text, buffer.c_str());
}

Status cuDeviceGetCount(int* count) {
  return state.started_by == getpid() ? give(count, static_cast<int>(gpus().size())) : kNotInitialised;
}
Status cuDeviceGet(int* device, int ordinal) {
  return give(device, ordinal, static_cast<size_t>(ordinal) < gpus().size() ? kSuccess : kInvalidDevice);
}
Status cuDeviceGetName(char* name, int size, int device) {
  std::snprintf(name, size, "Mock GPU %d", gpus().at(device).capability);
  return kSuccess;
}
Status cuDeviceGetAttribute(int* value, int attribute, int device) {
  const int capability = gpus().at(device).capability;
  const int shared_kib = capability >= 90 ? 227 : capability == 80 ? 163 : 99;
  const std::map<int, int> known = {{10, 32},
                                    {12, 65536},
                                    {13, 1980000},
                                    {16, 4},
                                    {36, 2619000},
                                    {37, 5120},
                                    {38, 1 << 20},
                                    {75, capability / 10},
                                    {76, capability % 10},
                                    {97, shared_kib * 1024}};
  return known.contains(attribute) ? give(value, known.at(attribute)) : kInvalidValue;
}

Status cuDevicePrimaryCtxRetain(Context* context, int device) {
  ++state.contexts;
  return give(context, &gpus().at(device));
}
Status cuCtxGetCurrent(Context* context) { return give(context, current); }
Status cuCtxSetCurrent(Context context) { return give(&current, context); }
Status cuCtxGetDevice(int* device) { return current != nullptr ? give(device, current->device) : kInvalidContext; }

Status cuLinkCreate_v2(unsigned count, int* options, void** values, LinkState* link) {
  if (const Status status = may_work()) return status;
  *link = new LinkStateHandle;
  for (unsigned i = 0; i < count; ++i) (*link)->options[options[i]] = static_cast<char*>(values[i]);
  return kSuccess;
}
Status cuLinkAddData_v2(LinkState link, int, void* data, size_t size, const char*, unsigned, int*, void**) {
  constexpr int kInfoLog = 3, kErrorLog = 5;
  const auto log = [&](int buffer, const char* text) {
    std::snprintf(link->options.at(buffer), reinterpret_cast<size_t>(link->options.at(buffer + 1)), "%s", text);
  };
  const auto* ptx = static_cast<const char*>(data);
  if (size == 0 || ptx[size - 1] != '\0') return kInvalidValue;
  try {
    const sim::Module parsed(ptx);
  } catch (const Error& error) {
    log(kErrorLog, error.what());
    return kInvalidPtx;
  }
  log(kInfoLog, "ptxas . 0 bytes stack frame, 8 bytes spill stores\nptxas info : Used 40 registers\n");
  link->image = std::string(kImageMagic) + ptx;
  ++state.links;
  return kSuccess;
}
Status cuLinkComplete(LinkState link, void** image, size_t* size) {
  *size = link->image.size() + 1;
  return give(image, link->image.data());
}
Status cuLinkDestroy(LinkState link) {
  delete link;
  return kSuccess;
}

/// It takes its own images and PTX. A real cubin cannot be simulated, so it is refused as one from a newer toolkit is.
Status cuModuleLoadData(ModuleHandle* module, const void* image) {
  if (const Status status = may_allocate()) return status;
  std::string_view text = static_cast<const char*>(image);
  if (text.starts_with("\177ELF")) return kInvalidImage;
  if (text.starts_with(kImageMagic)) text.remove_prefix(kImageMagic.size());
  ++state.loads;
  return give(module, keep(new OpaqueModule{current, sim::Module(text)}));
}
Status cuModuleGetFunction(FunctionHandle* function, ModuleHandle module, const char* name) {
  if (std::ranges::count(module->code.entries(), name) == 0) return kNotFound;
  return give(function, keep(new OpaqueFunction{module, name}));
}
Status cuFuncGetAttribute(int* value, int attribute, FunctionHandle) {
  constexpr int kValues[] = {1024, 0, 0, 8, 40};
  return attribute < 5 ? give(value, kValues[attribute]) : kInvalidValue;
}
Status cuFuncSetAttribute(FunctionHandle function, int attribute, int value) {
  return give(&function->shared_limit, value, attribute == 8 ? kSuccess : kInvalidValue);
}

Status cuLaunchKernel(FunctionHandle function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned, unsigned,
                      unsigned shared, Stream stream, void** parameters, void**) {
  return launch(function, {x, y, z}, threads, shared, stream, parameters);
}
Status cuLaunchKernelEx(const tilec::cuda::LaunchConfig* config, FunctionHandle function, void** parameters, void**) {
  for (const tilec::cuda::LaunchAttribute& attribute : std::span(config->attributes, config->attribute_count))
    ++(attribute.id == tilec::cuda::LaunchAttribute::kCooperative ? state.cooperative_launches : state.early_launches);
  const auto [x, y, z] = config->grid;
  return launch(function, {x, y, z}, config->block[0], config->shared_bytes, config->stream, parameters);
}

/// Refuses, so that the launcher takes the kernel without tensor maps.
Status cuTensorMapEncodeIm2col(void*, int, uint32_t, void*, const uint64_t*, const uint64_t*, const int*, const int*,
                               uint32_t, uint32_t, const uint32_t*, int, int, int, int) {
  return kInvalidValue;
}

Status cuTensorMapEncodeTiled(void* map, int element, uint32_t rank, void* address, const uint64_t* extents,
                              const uint64_t* strides, const uint32_t* box, const uint32_t*, int, int swizzle, int,
                              int fill) {
  if (reinterpret_cast<uintptr_t>(map) % 64 != 0) return kInvalidValue;
  try {
    const sim::MappedTensor tensor{.element = static_cast<sim::MapElement>(element),
                                   .address = reinterpret_cast<uint64_t>(address),
                                   .extents = {extents, extents + rank},
                                   .byte_strides = {strides, strides + rank - 1},
                                   .swizzle_bytes = swizzle == 0 ? 0 : 16 << swizzle,
                                   .fill_nan = fill != 0};
    std::memcpy(map, sim::encode_tiled(tensor, {box, box + rank}).bytes.data(), 128);
  } catch (const Error&) {
    return kInvalidValue;
  }
  ++state.tensor_maps;
  return may_work();
}

Status cuPointerGetAttribute(void* value, int, Address address) {
  const bool is_known = state.executes.load(std::memory_order_relaxed) == 0 || allocation_at(address, current);
  return give(static_cast<Address*>(value), address, is_known ? kSuccess : kInvalidValue);
}
Status cuMemAlloc_v2(Address* address, size_t bytes) {
  if (const Status status = may_allocate()) return status;
  *address = reinterpret_cast<Address>(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
  const std::scoped_lock lock(allocations_mutex);
  allocations[*address] = {bytes, current};
  return kSuccess;
}
Status cuMemAllocHost_v2(Address* address, size_t bytes) { return cuMemAlloc_v2(address, bytes); }
Status cuMemFree_v2(Address address) {
  const std::scoped_lock lock(allocations_mutex);
  allocations.erase(address);
  std::free(reinterpret_cast<void*>(address));
  return kSuccess;
}
Status cuMemcpyAsync(Address to, Address from, size_t bytes, Stream) {
  std::memmove(reinterpret_cast<void*>(to), reinterpret_cast<void*>(from), bytes);
  return may_work();
}
Status cuMemsetD8Async(Address address, unsigned char byte, size_t bytes, Stream) {
  constexpr size_t kCacheFlushBytes = size_t{128} << 20;  // Nothing reads these, and clearing them would be slow.
  if (bytes < kCacheFlushBytes) std::memset(reinterpret_cast<void*>(address), byte, bytes);
  return may_work();
}

Status cuStreamSynchronize(Stream) { return may_wait(); }
Status cuStreamWaitEvent(Stream stream, EventHandle event, unsigned) {
  ++state.waits;
  state.last_waiter = reinterpret_cast<intptr_t>(stream);
  state.last_awaited = reinterpret_cast<intptr_t>(event->stream);
  return may_work();
}
Status cuStreamIsCapturing(Stream, int* status) { return give(status, static_cast<int>(state.capturing)); }
Status cuThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(*mode, capture_mode);
  return kSuccess;
}

Status cuEventCreate(EventHandle* event, unsigned) {
  return current != nullptr ? give(event, new OpaqueEvent) : may_work();
}
/// An event sees the time of a launch only if it is on the launch's stream.
Status cuEventRecord(EventHandle event, Stream stream) {
  const bool sees_launches = reinterpret_cast<intptr_t>(stream) == state.last_stream;
  *event = {sees_launches ? state.clock.load() : 0, stream};
  return may_work();
}
Status cuEventSynchronize(EventHandle) { return may_wait(); }
Status cuEventElapsedTime(float* milliseconds, EventHandle start, EventHandle end) {
  return give(milliseconds, static_cast<float>(end->time - start->time) / 1000);
}
Status cuEventDestroy_v2(EventHandle event) {
  delete event;
  return kSuccess;
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace tilec::cuda
