// Launches PTX text on the simulator directly, with no compiler in between. Tests use it for PTX from elsewhere.

#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "binding/module.h"
#include "sim/simulator.h"
#include "sim/tensor_map.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace tilec::python {
namespace {

using Extents = std::array<uint32_t, 3>;
using NamedRange = std::tuple<uint64_t, uint64_t, std::string>;

/// Returns what the kernel prints.
std::string run(const sim::Module& module, std::string_view entry, const Extents& grid, const Extents& block,
                uint32_t shared_bytes, const std::vector<nb::bytes>& parameters, const std::vector<NamedRange>& memory,
                int threads) {
  const std::vector<uint32_t> sizes = module.parameter_sizes(entry);
  std::vector<const void*> pointers;
  for (const nb::bytes& parameter : parameters) {
    if (pointers.size() < sizes.size() && parameter.size() != sizes[pointers.size()]) {
      throw LaunchError("parameter " + std::to_string(pointers.size()) + " has the wrong number of bytes");
    }
    pointers.push_back(parameter.c_str());
  }
  std::string output;
  sim::Launch launch{
      .grid = grid, .block = block, .shared_bytes = shared_bytes, .parameters = pointers, .threads = threads};
  for (const auto& [address, size, name] : memory) launch.memory.push_back({address, size, name});
  launch.print = [&](std::string_view text) { output += text; };
  launch.poll = [] {
    const nb::gil_scoped_acquire lock;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  const nb::gil_scoped_release unlock;
  module.run(entry, launch);
  return output;
}

nb::bytes encode_tiled(int element, uint64_t address, std::vector<uint64_t> extents, std::vector<uint64_t> byte_strides,
                       const std::vector<uint32_t>& box, int swizzle_bytes, bool fill_nan) {
  const sim::MappedTensor tensor{static_cast<sim::MapElement>(element),
                                 address,
                                 std::move(extents),
                                 std::move(byte_strides),
                                 {},
                                 swizzle_bytes,
                                 fill_nan};
  const sim::TensorMap map = sim::encode_tiled(tensor, box);
  return nb::bytes(map.bytes.data(), map.bytes.size());
}

const Binding kBinding("sim", [](nb::module_& module) {
  nb::class_<sim::Module>(module, "Module")
      .def(nb::init<std::string_view>(), "ptx"_a)
      .def("entries", &sim::Module::entries)
      .def("parameter_sizes", &sim::Module::parameter_sizes, "entry"_a)
      .def("run", run, "entry"_a, "grid"_a, "block"_a, "shared_bytes"_a, "parameters"_a, "memory"_a, "threads"_a = 0);
  module.def("take_blackwell_forms", sim::take_blackwell_forms);
  module.def("encode_tiled", encode_tiled, "element"_a, "address"_a, "extents"_a, "byte_strides"_a, "box"_a,
             "swizzle_bytes"_a = 0, "fill_nan"_a = false);
});

}  // namespace
}  // namespace tilec::python
