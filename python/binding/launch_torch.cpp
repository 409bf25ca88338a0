#include "binding/launch_torch.h"

#include <dlfcn.h>

#include <algorithm>

#include "cuda/toolkit.h"

namespace tilec::python {
namespace {

cuda::SharedLibrary already_loaded(const char* name) {
  return cuda::SharedLibrary(dlopen(name, RTLD_LAZY | RTLD_NOLOAD));
}

/// Looking in sys.modules means that tilec never imports PyTorch.
bool torch_uses_cuda() {
  PyObject* module = PyDict_GetItem(PyImport_GetModuleDict(), names.torch_cuda);
  return module != nullptr && PyModule_Check(module) &&
         PyDict_GetItem(PyModule_GetDict(module), names._initialized) == Py_True;
}

bool has_started = false;
int32_t (*get_stream)(int32_t, void**) = nullptr;

}  // namespace

std::optional<TorchTensors> TorchTensors::find(nb::handle sample) {
  const cuda::SharedLibrary library = already_loaded("libtorch_cpu.so");
  TorchTensors reader;
  if (!library || !library.find(reader.get_data_ptr_, "aoti_torch_get_data_ptr") ||
      !library.find(reader.get_dtype_, "aoti_torch_get_dtype") ||
      !library.find(reader.get_device_type_, "aoti_torch_get_device_type") ||
      !library.find(reader.get_device_index_, "aoti_torch_get_device_index") ||
      !library.find(reader.get_storage_size_, "aoti_torch_get_storage_size") ||
      !library.find(reader.get_storage_offset_, "aoti_torch_get_storage_offset") ||
      !library.find(reader.get_dim_, "aoti_torch_get_dim") ||
      !library.find(reader.get_sizes_, "aoti_torch_get_sizes") ||
      !library.find(reader.get_strides_, "aoti_torch_get_strides")) {
    return std::nullopt;
  }
  // The interface takes the address of an at::Tensor, which is one pointer, and `_cdata` is that pointer's value. Where
  // the Python object keeps it differs between releases, so it is looked for.
  const uint64_t implementation = to_address(sample.attr("_cdata"));
  const auto* words = reinterpret_cast<const uint64_t*>(sample.ptr());
  const size_t count = Py_TYPE(sample.ptr())->tp_basicsize / sizeof(uint64_t);
  reader.handle_word_ = std::find(words + sizeof(PyObject) / sizeof(uint64_t), words + count, implementation) - words;
  if (reader.handle_word_ == count) return std::nullopt;
  return reader;
}

uint64_t TorchTensors::elements_spanned(void* handle) const {
  int64_t rank = 0;
  int64_t* shape = nullptr;
  int64_t* strides = nullptr;
  if (get_dim_(handle, &rank) != 0 || get_sizes_(handle, &shape) != 0 || get_strides_(handle, &strides) != 0) return 0;
  return runtime::span_of({shape, static_cast<size_t>(rank)}, {strides, static_cast<size_t>(rank)});
}

cuda::Stream current_stream(int ordinal, cuda::Stream otherwise) {
  if (!has_started) {
    if (!torch_uses_cuda()) return otherwise;
    has_started = true;
    if (const cuda::SharedLibrary library = already_loaded("libtorch_cuda.so")) {
      library.find(get_stream, "aoti_torch_get_current_cuda_stream");
    }
  }
  void* stream = nullptr;
  if (get_stream != nullptr && get_stream(ordinal, &stream) == 0) return static_cast<cuda::Stream>(stream);
  return reinterpret_cast<cuda::Stream>(to_address(helper("memory.kinds", "torch_stream")(ordinal)));
}

}  // namespace tilec::python
