#include "binding/observed_launch.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "binding/launch_support.h"

namespace tilec::python {
namespace {

check::Tensor to_tensor(nb::handle argument) {
  const nb::object view = argument.attr("view");
  return {
      .parameter = nb::cast<int>(argument.attr("parameter")),
      .address = to_address(view.attr("address")),
      .element_bytes = nb::cast<int>(view.attr("itemsize")),
      .shape = nb::cast<std::vector<int64_t>>(view.attr("shape")),
      .strides = nb::cast<std::vector<int64_t>>(view.attr("byte_strides")),
      .storage = {to_address(view.attr("storage_address")), to_address(view.attr("storage_bytes"))},
      .tracking = static_cast<check::Tracking>(nb::cast<int>(argument.attr("tracking"))),
      .poison_bytes = nb::cast<int>(argument.attr("poison_bytes")),
  };
}

}  // namespace

ObservedLaunch::ObservedLaunch(nb::handle staged)
    : footprints(nb::cast<HeldFootprints>(staged.attr("footprints")).all) {
  for (const nb::handle value : staged.attr("values")) values_.push_back(to_address(value));
  for (const nb::handle argument : staged.attr("arguments")) {
    storages_.push_back(tensors.emplace_back(to_tensor(argument)).storage);
  }
  launch.grid = nb::cast<std::array<int32_t, 3>>(staged.attr("grid"));
  launch.arguments = values_;
  launch.storages = storages_;
  launch.more_storages = [staged] {
    const nb::gil_scoped_acquire gil;
    std::vector<cpu::Storage> storages;
    for (const nb::handle pair : staged.attr("more_storages")())
      storages.push_back({to_address(pair[0]), to_address(pair[1])});
    return storages;
  };
  launch.poll = [] {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  launch.print = [staged](std::string_view lines) {
    const nb::gil_scoped_acquire gil;
    staged.attr("print")(to_text(lines));
  };
  inspect_in_python(launch);
  launch.warn = [staged](std::string_view report) {
    const nb::gil_scoped_acquire gil;
    staged.attr("warn")(to_text(report));
  };
}

void inspect_in_python(cpu::Launch& launch) {
  launch.inspect = [grid = launch.grid](std::string_view text, std::span<const cpu::Inspected> operands,
                                        const std::array<int32_t, 3>& id) {
    const nb::gil_scoped_acquire gil;
    nb::list elements;
    for (const auto& [shape, bytes] : operands)
      elements.append(nb::make_tuple(shape, nb::bytes(bytes.data(), bytes.size())));
    nb::module_::import_("tilec.kernels.debugging").attr("inspect")(to_text(text), elements, id, grid);
  };
}

nb::object to_text(std::string_view text) {
  return owned(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

nb::list to_places(const SourceLocation& where) {
  nb::list places;
  if (!where.file) return places;
  places.append(nb::make_tuple(owned(PyUnicode_DecodeFSDefault(where.file->path.c_str())), where.span.line,
                               where.character_column(), where.span.end_line, to_text(where.function),
                               to_text(where.excerpt())));
  return places;
}

nb::list to_places(const ir::Function& function, ir::LocationId location) {
  nb::list places;
  for (; location != 0; location = function.location(location).caller) {
    places.extend(to_places(function.location(location).source));
  }
  return places;
}

}  // namespace tilec::python
