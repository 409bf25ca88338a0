#include "binding/launch_support.h"

#include <optional>

namespace tilec::python {
namespace {

std::optional<runtime::Selection> chosen_selection;

/// Null until PyTorch has started CUDA. Looking in sys.modules means that tilec never imports it.
PyObject* torch_stream_getter() {
  static PyObject* getter = nullptr;
  if (getter != nullptr) return getter;
  PyObject* torch_cuda = PyDict_GetItem(PyImport_GetModuleDict(), names.torch_cuda);
  if (torch_cuda == nullptr || !PyModule_Check(torch_cuda) ||
      PyDict_GetItem(PyModule_GetDict(torch_cuda), names._initialized) != Py_True) {
    return nullptr;
  }
  getter = helper("arguments", "torch_stream_getter")().release().ptr();
  return getter;
}

}  // namespace

void Names::intern() {
#define TILEC_INTERN(name) name = PyUnicode_InternFromString(#name);
  TILEC_LAUNCH_NAMES(TILEC_INTERN)
#undef TILEC_INTERN
  torch_cuda = PyUnicode_InternFromString("torch.cuda");
}

nb::object helper(const char* module, const char* function) {
  const nb::str path(("tilec.runtime." + std::string(module)).c_str());
  const nb::object loaded = nb::steal(PyImport_GetModule(path.ptr()));
  return (loaded.is_valid() ? loaded : owned(PyImport_Import(path.ptr()))).attr(function);
}

const runtime::Selection& selection() {
  if (!chosen_selection) chosen_selection = runtime::Selection::from_environment();
  return *chosen_selection;
}

void select(const runtime::Selection& chosen) { chosen_selection = chosen; }

cuda::Stream current_stream(int ordinal, cuda::Stream otherwise) {
  PyObject* getter = torch_stream_getter();
  if (getter == nullptr) return otherwise;
  const nb::object index = owned(PyLong_FromLong(ordinal));
  return reinterpret_cast<cuda::Stream>(to_address(owned(PyObject_CallOneArg(getter, index.ptr()))));
}

}  // namespace tilec::python
