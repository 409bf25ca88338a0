// tilec._core.profile: what the lines of a kernel cost.

#include "check/profile.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <set>

#include "binding/launch_support.h"
#include "binding/launch_torch.h"
#include "binding/module.h"
#include "binding/observed_launch.h"
#include "runtime/executable.h"

namespace tilec::python {
namespace {

using runtime::Executable;

nb::dict to_dict(const check::Cost& cost) {
  const auto& [bytes_loaded, bytes_stored, lanes, active_lanes, sectors, ideal_sectors, flops, dot_bit_flops,
               lane_stride, atomic_updates, atomic_addresses] = cost;
  nb::dict fields;
  fields["bytes_loaded"] = bytes_loaded;
  fields["bytes_stored"] = bytes_stored;
  fields["lanes"] = lanes;
  fields["active_lanes"] = active_lanes;
  fields["sectors"] = sectors;
  fields["ideal_sectors"] = ideal_sectors;
  fields["flops"] = flops;
  fields["dot_bit_flops"] = dot_bit_flops;
  fields["lane_stride"] = lane_stride;
  fields["atomic_updates"] = atomic_updates;
  fields["atomic_addresses"] = atomic_addresses;
  return fields;
}

nb::tuple run(Executable& executable, nb::handle staged, std::vector<int64_t> sampled, std::vector<int64_t> drawn) {
  const ObservedLaunch observed(staged);
  const check::ProfileRequest request{32 * executable.options().num_warps, std::move(sampled), std::move(drawn)};
  const check::Profile profile = [&] {
    const nb::gil_scoped_release release;
    if (executable.function().is_thread_level()) {
      executable.launch(observed.launch, observed.footprints);  // The simulator counts nothing.
      return check::Profile();
    }
    return check::profile(executable.cpu_kernel(executable.is_large(observed.footprints)), observed.launch,
                          observed.tensors, request);
  }();
  nb::list costs;
  for (const auto& [location, cost] : profile.costs) {
    costs.append(nb::make_tuple(to_places(executable.function(), location), to_dict(cost)));
  }
  nb::list programs;
  for (const std::vector<check::Footprint>& footprints : profile.footprints) {
    nb::list tensors;
    for (const check::Footprint& each : footprints) {
      using enum check::Footprint::Layer;
      tensors.append(nb::make_tuple(each.runs(Loaded), each.runs(Stored), each.runs(MaskedOff)));
    }
    programs.append(tensors);
  }
  return nb::make_tuple(costs, programs);
}

nb::tuple picture(nb::handle staged, size_t index) {
  const check::Picture picture(ObservedLaunch(staged).tensors.at(index));
  return nb::make_tuple(picture.rows(), picture.columns(), picture.height(), picture.width());
}

int nearest_cell(nb::handle staged, size_t index, int64_t offset) {
  const check::Tensor tensor = ObservedLaunch(staged).tensors.at(index);
  return check::Picture(tensor).nearest_cell(tensor.address + offset);
}

nb::list sources(const Executable& executable) {
  const ir::Function& function = executable.function();
  std::set<const SourceFile*> seen = {nullptr};
  nb::list files;
  for (ir::LocationId id = 0; id < function.location_count(); ++id) {
    const SourceFile* file = function.location(id).source.file.get();
    if (!seen.insert(file).second) continue;
    files.append(
        nb::make_tuple(owned(PyUnicode_DecodeFSDefault(file->path.c_str())), file->first_line, to_text(file->text)));
  }
  return files;
}

/// `launch` is an intercepted one.
std::pair<runtime::Grid, std::vector<uint64_t>> grid_and_values(nb::handle launch) {
  std::vector<uint64_t> values;
  for (const nb::handle number : launch.attr("values")) values.push_back(to_address(number));
  return {nb::cast<runtime::Grid>(launch.attr("grid")), std::move(values)};
}

Executable* as_shipped(nb::handle launch, bool keeps_assertions, bool for_gpu) {
  const Executable& executable = *nb::cast<const Executable*>(launch.attr("kernel"));
  ir::Function function = executable.function().clone();
  const auto strip = [&](ir::Block& block) {
    std::erase_if(block.ops, [&](const ir::Op* op) { return op->kind == ir::OpKind::Assert && !keeps_assertions; });
  };
  strip(function.body());
  ir::walk(function.body(), [&](ir::Op& op) { std::ranges::for_each(op.regions, strip); });
  const runtime::Destination target = for_gpu ? selection().place().target : executable.target();
  auto shipped = std::make_unique<Executable>(std::move(function), executable.options(), target,
                                              runtime::Settings::from_environment());
  const auto [grid, values] = grid_and_values(launch);
  shipped->expect(grid, values, nb::cast<HeldFootprints>(launch.attr("footprints")).all);
  return shipped.release();
}

void launch_on_gpu(Executable& executable, nb::handle launch) {
  const auto [grid, values] = grid_and_values(launch);
  const cuda::ActiveContext gpu = cuda::current_context();
  executable.launch(gpu, grid, current_stream(gpu.device->ordinal), values,
                    nb::cast<HeldFootprints>(launch.attr("footprints")).all);
}

const Binding kBinding("profile", [](nb::module_& module) {
  module.def("run", run);
  module.def("picture", picture);
  module.def("nearest_cell", nearest_cell);
  module.def("sources", sources);
  module.def("as_shipped", as_shipped, nb::rv_policy::take_ownership);
  module.def("launch_on_gpu", launch_on_gpu);
});

}  // namespace
}  // namespace tilec::python
