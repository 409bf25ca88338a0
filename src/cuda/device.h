#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "cuda/driver.h"

namespace tilec::cuda {

/// One GPU's fixed properties.
struct Device {
  int ordinal = 0;
  std::string name;
  int capability = 0;  ///< 10 * major + minor
  int multiprocessors = 0;
  int shared_bytes_per_block = 0;  ///< The most that a kernel can opt in to.
  int l2_bytes = 0;
};

/// Throws LaunchError if there is no such GPU. The reference stays valid.
const Device& device(int ordinal);

/// The value of a CUdevice_attribute, from this process's driver.
int read_attribute(int ordinal, int attribute);

/// A context and its GPU.
struct ActiveContext {
  Context context = nullptr;
  const Device* device = nullptr;
};

/// The calling thread's context, which is what the CUDA runtime and PyTorch mean by the current device. A thread that
/// has none gets the primary context of GPU 0, as it would from them.
ActiveContext current_context();

/// Makes a GPU's primary context current on this thread.
void use_device(int ordinal);

/// Whether kernels in the current context can reach `address`: device, managed, pinned or peer memory. If they can,
/// changes it to the address that they must use.
bool to_device_address(uint64_t& address);

/// Whether work sent to `stream` is being recorded into a graph instead of running.
bool is_capturing(Stream stream);

/// While it lives, this thread may load and allocate without spoiling a graph capture that is under way.
class RelaxedCapture {
 public:
  RelaxedCapture();
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture();

 private:
  int mode_;
};

/// Memory of the current context's GPU.
class Buffer {
 public:
  explicit Buffer(size_t bytes);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  uint64_t address() const { return address_; }
  size_t bytes() const { return bytes_; }

 private:
  Address address_ = 0;
  size_t bytes_;
};

/// These are ordered on `stream`. Either side of a copy may be host memory.
void copy(uint64_t to, uint64_t from, size_t bytes, Stream stream);
void fill_zero(uint64_t address, size_t bytes, Stream stream);
void synchronize(Stream stream);

/// Makes what is queued on `later` from now on wait for what is queued on `earlier` so far. A graph cannot wait for
/// work outside it, nor such work for a graph that has yet to run, so it does nothing if only one of them is capturing.
void order_streams(Stream earlier, Stream later);

/// A moment in a stream.
class Event {
 public:
  Event();
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  void record(Stream stream);
  /// Waits for this event, and gives the time from `start` to it.
  float milliseconds_since(const Event& start) const;

 private:
  EventHandle handle_ = nullptr;
};

}  // namespace tilec::cuda
