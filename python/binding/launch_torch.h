#pragma once

// Reads PyTorch's tensors and streams through its stable C interface, which is found in the copy of PyTorch that the
// process has loaded, if any. That takes a few nanoseconds, where its Python attributes take a hundred.

#include <cstdint>
#include <optional>

#include "binding/launch_support.h"
#include "runtime/footprint.h"

namespace tilec::python {

class TorchTensors {
 public:
  struct Facts {
    void* address = nullptr;
    int32_t dtype = 0;  ///< PyTorch's own number for it.
    int32_t gpu = -1;   ///< The GPU's ordinal, or -1 for any other memory.
  };

  /// A reader for tensors of the same class as `sample`. Nothing if this release of PyTorch lacks the interface.
  static std::optional<TorchTensors> find(nb::handle sample);

  /// False if PyTorch refuses, as for a tensor with no storage.
  bool read(PyObject* tensor, Facts& facts) const {
    constexpr int32_t kCuda = 1;
    void* handle = handle_of(tensor);
    int32_t device_type = 0;
    return get_dtype_(handle, &facts.dtype) == 0 && get_device_type_(handle, &device_type) == 0 &&
           (device_type != kCuda || get_device_index_(handle, &facts.gpu) == 0) &&
           get_data_ptr_(handle, &facts.address) == 0;
  }

  /// For a tensor whose first element, of `element_bytes`, is at `address`.
  runtime::Footprint footprint(PyObject* tensor, uint64_t address, int element_bytes) const {
    void* handle = handle_of(tensor);
    int64_t bytes = 0;
    int64_t offset = 0;
    if (get_storage_size_(handle, &bytes) != 0 || get_storage_offset_(handle, &offset) != 0) {
      return runtime::Footprint::unknown();
    }
    auto whole = runtime::Footprint::of_storage(address - offset * element_bytes, bytes);
    if (whole.span >= runtime::Footprint::kLeastLargeSpan) whole.span = elements_spanned(handle) * element_bytes;
    return whole;
  }

 private:
  void* handle_of(PyObject* tensor) const { return reinterpret_cast<void**>(tensor) + handle_word_; }
  uint64_t elements_spanned(void* handle) const;

  size_t handle_word_ = 0;
  int32_t (*get_data_ptr_)(void*, void**) = nullptr;
  int32_t (*get_dtype_)(void*, int32_t*) = nullptr;
  int32_t (*get_device_type_)(void*, int32_t*) = nullptr;
  int32_t (*get_device_index_)(void*, int32_t*) = nullptr;
  int32_t (*get_storage_size_)(void*, int64_t*) = nullptr;
  int32_t (*get_storage_offset_)(void*, int64_t*) = nullptr;
  int32_t (*get_dim_)(void*, int64_t*) = nullptr;
  int32_t (*get_sizes_)(void*, int64_t**) = nullptr;
  int32_t (*get_strides_)(void*, int64_t**) = nullptr;
};

/// PyTorch's current stream on a GPU, or `otherwise` if PyTorch is not using CUDA.
cuda::Stream current_stream(int ordinal, cuda::Stream otherwise = nullptr);

}  // namespace tilec::python
