#include "cuda/device.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "support/error.h"

namespace tilec::cuda {
namespace {

// CUdevice_attribute
constexpr int kMultiprocessorCount = 16;
constexpr int kL2CacheSize = 38;
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;
constexpr int kSharedMemoryPerBlockOptIn = 97;

constexpr int kPointerAttributeDevicePointer = 3;
constexpr int kCaptureModeRelaxed = 2;
constexpr Status kCaptureImplicit = 906;

std::mutex devices_mutex;

int handle_of(int ordinal) {
  if (ordinal < 0 || ordinal >= driver().device_count) {
    throw LaunchError(fmt::format("there is no GPU {}: the driver sees {}", ordinal, driver().device_count));
  }
  int handle = 0;
  check(driver().cuDeviceGet(&handle, ordinal), "finding a GPU");
  return handle;
}

Device query(int ordinal) {
  char name[256] = {};
  check(driver().cuDeviceGetName(name, sizeof(name) - 1, handle_of(ordinal)), "reading a GPU's name");
  const auto get = [&](int attribute) { return read_attribute(ordinal, attribute); };
  return {.ordinal = ordinal,
          .name = name,
          .capability = 10 * get(kCapabilityMajor) + get(kCapabilityMinor),
          .multiprocessors = get(kMultiprocessorCount),
          .shared_bytes_per_block = get(kSharedMemoryPerBlockOptIn),
          .l2_bytes = get(kL2CacheSize)};
}

const Device& device_of_current_context() {
  int handle = 0;
  check(driver().cuCtxGetDevice(&handle), "finding the current GPU");
  int ordinal = 0;
  while (handle_of(ordinal) != handle) ++ordinal;
  return device(ordinal);
}

}  // namespace

int read_attribute(int ordinal, int attribute) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, attribute, handle_of(ordinal)), "reading a GPU's properties");
  return value;
}

const Device& device(int ordinal) {
  static auto& known = *new std::map<int, Device>;  // Never destroyed: other threads may launch during exit.
  const std::scoped_lock lock(devices_mutex);
  const auto found = known.find(ordinal);
  return found != known.end() ? found->second : known.emplace(ordinal, query(ordinal)).first->second;
}

ActiveContext current_context() {
  thread_local ActiveContext last;
  const Driver& api = driver();
  Context context = nullptr;
  check(api.cuCtxGetCurrent(&context), "finding the current context");
  if (context == nullptr) {
    use_device(0);
    check(api.cuCtxGetCurrent(&context), "finding the current context");
  }
  if (context != last.context) last = {context, &device_of_current_context()};
  return last;
}

void use_device(int ordinal) {
  // The reference is never given back, so the context outlives every kernel that is loaded into it.
  Context context = nullptr;
  check(driver().cuDevicePrimaryCtxRetain(&context, handle_of(ordinal)), "starting a GPU's primary context");
  check(driver().cuCtxSetCurrent(context), "selecting a GPU");
}

bool to_device_address(uint64_t& address) {
  Address mapped = 0;
  if (driver().cuPointerGetAttribute(&mapped, kPointerAttributeDevicePointer, address) != kSuccess) return false;
  address = mapped;
  return true;
}

bool is_capturing(Stream stream) {
  int status = 0;
  const Status outcome = driver().cuStreamIsCapturing(stream, &status);
  // The query itself fails like this on the default stream, while a blocking stream is capturing.
  if (outcome == kCaptureImplicit) return true;
  check(outcome, "looking at a stream");
  return status != 0;
}

RelaxedCapture::RelaxedCapture() : mode_(kCaptureModeRelaxed) { driver().cuThreadExchangeStreamCaptureMode(&mode_); }

RelaxedCapture::~RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }

Buffer::Buffer(size_t bytes) : bytes_(bytes) {
  current_context();
  const RelaxedCapture relaxed;
  const Status status = driver().cuMemAlloc(&address_, std::max<size_t>(bytes, 1));
  if (status != kSuccess) fail(status, fmt::format("allocating {} bytes", bytes));
}

Buffer::~Buffer() {
  const RelaxedCapture relaxed;
  driver().cuMemFree(address_);
}

void copy(uint64_t to, uint64_t from, size_t bytes, Stream stream) {
  if (bytes > 0) check(driver().cuMemcpyAsync(to, from, bytes, stream), "copying memory");
}

void fill_zero(uint64_t address, size_t bytes, Stream stream) {
  if (bytes > 0) check(driver().cuMemsetD8Async(address, 0, bytes, stream), "clearing memory");
}

void synchronize(Stream stream) { check(driver().cuStreamSynchronize(stream), "waiting for the GPU"); }

void order_streams(Stream earlier, Stream later) {
  constexpr unsigned kDisableTiming = 2;
  const auto is_default = [](Stream stream) { return reinterpret_cast<uintptr_t>(stream) <= 1; };  // 1 names it too.
  if (earlier == later || (is_default(earlier) && is_default(later))) return;
  const bool captures = is_capturing(earlier);
  if (captures != is_capturing(later) || (captures && (is_default(earlier) || is_default(later)))) return;
  EventHandle event = nullptr;
  check(driver().cuEventCreate(&event, kDisableTiming), "creating an event");
  Status status = driver().cuEventRecord(event, earlier);
  if (status == kSuccess) status = driver().cuStreamWaitEvent(later, event, 0);
  driver().cuEventDestroy(event);
  check(status, "ordering a launch with the stream that an array names");
}

Event::Event() {
  current_context();
  check(driver().cuEventCreate(&handle_, 0), "creating an event");
}

Event::~Event() { driver().cuEventDestroy(handle_); }

void Event::record(Stream stream) { check(driver().cuEventRecord(handle_, stream), "recording an event"); }

float Event::milliseconds_since(const Event& start) const {
  float milliseconds = 0;
  check(driver().cuEventSynchronize(handle_), "waiting for the GPU");
  check(driver().cuEventElapsedTime(&milliseconds, start.handle_, handle_), "reading a time");
  return milliseconds;
}

}  // namespace tilec::cuda
