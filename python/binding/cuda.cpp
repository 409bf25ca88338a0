// tilec._core.cuda: enough of the driver to hold arrays and take timings without PyTorch.

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "binding/launch_torch.h"
#include "binding/module.h"
#include "cuda/ptxas.h"
#include "cuda/survey.h"
#include "cuda/toolkit.h"

namespace tilec::python {
namespace {

using ReleaseGil = nb::call_guard<nb::gil_scoped_release>;

/// The stream that a launch would use now.
cuda::Stream stream() { return current_stream(cuda::current_context().device->ordinal); }

void add_package_folders() {
  std::vector<std::string> folders;
  for (const nb::handle entry : nb::module_::import_("sys").attr("path")) {
    if (!nb::isinstance<nb::str>(entry)) continue;
    folders.emplace_back(nb::bytes(owned(PyUnicode_EncodeFSDefault(entry.ptr()))).c_str());
  }
  cuda::add_package_folders(folders);
}

void copy_and_wait(uint64_t to, uint64_t from, size_t bytes) {
  const cuda::Stream current = stream();
  const nb::gil_scoped_release release;
  cuda::copy(to, from, bytes, current);
  cuda::synchronize(current);
}

void synchronize() {
  const cuda::Stream current = stream();
  const nb::gil_scoped_release release;
  cuda::synchronize(current);
}

const Binding kBinding("cuda", [](nb::module_& module) {
  add_package_folders();
  module.def("gpu_present", &cuda::gpu_present);
  module.def("is_capturing", [] { return cuda::is_capturing(stream()); });
  module.def("toolkit_programs", &cuda::find_toolkit_programs);
  module.def("suits_driver", &cuda::suits_driver);
  module.def("driver_version", &cuda::driver_version);
  module.def("can_assemble", &cuda::can_assemble);
  module.def("device_count", &cuda::device_count);
  module.def("current_device", &cuda::current_ordinal);
  module.def("use_device", &cuda::use_device);
  module.def("device_name", [](int ordinal) { return cuda::device(ordinal).name; });
  module.def("device_attribute", &cuda::device_attribute);
  module.def(
      "current_stream",
      [](int ordinal, uintptr_t otherwise) {
        return reinterpret_cast<uintptr_t>(current_stream(ordinal, reinterpret_cast<cuda::Stream>(otherwise)));
      },
      nb::arg("ordinal"), nb::arg("otherwise") = 0);
  module.def("synchronize", &synchronize);
  module.def("copy", &copy_and_wait);
  module.def("fill_zero", [](uint64_t address, size_t bytes) { cuda::fill_zero(address, bytes, stream()); });
  nb::class_<cuda::Buffer>(module, "Buffer").def(nb::init<size_t>()).def_prop_ro("address", &cuda::Buffer::address);
  nb::class_<cuda::Event>(module, "Event")
      .def(nb::init<>())
      .def("record", [](cuda::Event& self) { self.record(stream()); })
      .def("milliseconds_since", &cuda::Event::milliseconds_since, ReleaseGil());
});

}  // namespace
}  // namespace tilec::python
