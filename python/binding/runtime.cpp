// tilec._core.runtime: executables, the choice of device, tuning and the disk cache.

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "binding/launch_torch.h"
#include "binding/module.h"
#include "binding/observed_launch.h"
#include "ir/text.h"
#include "runtime/cache_folder.h"
#include "runtime/executable.h"
#include "runtime/selftest_record.h"
#include "runtime/tuning.h"
#include "support/environment.h"
#include "support/interrupt.h"

namespace tilec::python {
namespace {

using namespace nb::literals;
using runtime::Executable;
using ReleaseGil = nb::call_guard<nb::gil_scoped_release>;
using StoragePairs = std::vector<std::pair<uint64_t, uint64_t>>;

/// Lets Ctrl-C end work that runs without the GIL.
void check_signals() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Python runs signal handlers only on the main thread.
void check_signals_on_main_thread() {
  if (syscall(SYS_gettid) == getpid()) check_signals();
}

nb::object decoded(std::string_view text) {
  return owned(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

/// Writes through `sys`, so that notebooks and test runners see it.
void write_lines(const char* stream_name, std::string_view text) {
  const nb::gil_scoped_acquire gil;
  const nb::object stream = nb::module_::import_("sys").attr(stream_name);
  if (stream.is_none()) return;
  stream.attr("write")(decoded(text) + nb::str(text.ends_with('\n') ? "" : "\n"));
  stream.attr("flush")();
}

std::vector<cpu::Storage> to_storages(const StoragePairs& pairs) {
  std::vector<cpu::Storage> storages;
  for (const auto& [address, bytes] : pairs) storages.push_back({address, bytes});
  return storages;
}

void run_on_host(Executable& executable, const runtime::Grid& grid, const std::vector<uint64_t>& values,
                 const HeldFootprints& footprints, const StoragePairs& pairs, nb::handle more_storages) {
  const std::vector<cpu::Storage> storages = to_storages(pairs);
  cpu::Launch launch{.grid = grid, .arguments = values, .storages = storages};
  launch.more_storages = [more_storages] {
    const nb::gil_scoped_acquire gil;
    return to_storages(nb::cast<StoragePairs>(more_storages()));
  };
  launch.poll = check_signals;
  inspect_in_python(launch);
  launch.print = [](std::string_view text) { write_lines("stdout", text); };
  launch.warn = [](std::string_view text) { write_lines("stderr", text); };
  const nb::gil_scoped_release release;
  executable.launch(launch, footprints.all);
}

void bind_build(nb::module_& module) {
  using runtime::Build;
  nb::class_<Build>(module, "Build")
      .def_prop_ro("tile", [](const Build& self) { return decoded(self.tile_text); })
      .def_prop_ro("layout", [](const Build& self) { return decoded(self.kernel.layout_text); })
      .def_prop_ro("schedule", [](const Build& self) { return decoded(self.kernel.schedule_text); })
      .def_prop_ro("thread", [](const Build& self) { return decoded(self.kernel.thread_text); })
      .def_prop_ro("ptx", [](const Build& self) { return decoded(self.kernel.ptx); })
      .def_prop_ro("remarks", [](const Build& self) { return decoded(self.remarks); })
      .def_prop_ro("log", [](const Build& self) { return decoded(self.assembly.log); })
      .def_prop_ro("cubin",
                   [](const Build& self) { return nb::bytes(self.assembly.cubin.data(), self.assembly.cubin.size()); })
      .def_prop_ro("entry", [](const Build& self) { return self.kernel.entry; })
      .def_prop_ro("threads", [](const Build& self) { return self.kernel.threads; })
      .def_prop_ro("shared_bytes", [](const Build& self) { return self.kernel.shared_bytes; })
      .def_prop_ro("registers", [](const Build& self) { return self.assembly.registers; })
      .def_prop_ro("spill_bytes", [](const Build& self) { return self.assembly.spill_bytes; })
      .def_prop_ro("folder", [](const Build& self) { return owned(PyUnicode_DecodeFSDefault(self.folder.c_str())); })
      .def_ro("from_cache", &Build::from_cache)
      .def_ro("compile_ms", &Build::compile_ms)
      .def_ro("assemble_ms", &Build::assemble_ms);
}

std::atomic<bool> has_build_hooks = false;

/// `callback` must not keep the executable alive, since the collector cannot see it.
void observe(Executable& executable, nb::object callback) {
  executable.observe([callback = std::move(callback)](runtime::BuildEvent event, const runtime::Build& build) {
    if (!has_build_hooks) return;
    constexpr const char* kNames[] = {"built", "loading", "loaded"};
    const nb::gil_scoped_acquire gil;
    callback(kNames[static_cast<int>(event)], nb::cast(build, nb::rv_policy::reference));
  });
}

void bind_executable(nb::module_& module) {
  const auto stage = [](runtime::Stage last) {
    return [last](Executable& self) -> const runtime::Build& { return self.build(last); };
  };
  const auto parameter_names = [](const Executable& self) {
    std::vector<std::string> result;
    for (const ir::Parameter& parameter : self.function().parameters()) result.push_back(parameter.name);
    return result;
  };
  const auto prepare = [](Executable& self, bool in_parallel) {
    self.prepare(in_parallel ? cuda::Assembler::JitLink : cuda::Assembler::Driver);
  };
  const auto load = [](Executable& self) {
    const cuda::Function& function = self.load(cuda::current_context());
    return std::array<int64_t, 4>{reinterpret_cast<intptr_t>(function.handle), function.registers, function.local_bytes,
                                  function.max_threads};
  };
  const nb::class_<HeldFootprints> footprints(module, "Footprints");
  nb::class_<Executable>(module, "Executable")
      .def_prop_ro("name", [](const Executable& self) { return self.function().name(); })
      .def_prop_ro("device", [](const Executable& self) { return std::string(name_of(self.target().device)); })
      .def_prop_ro("capability", [](const Executable& self) { return self.target().capability; })
      .def_prop_ro("is_thread_level", [](const Executable& self) { return self.function().is_thread_level(); })
      .def_prop_ro("parameter_names", parameter_names)
      .def_prop_ro("written_parameters", &Executable::written_parameters)
      .def("id", &Executable::id)
      .def("observe", observe)
      .def("text_without_places", [](const Executable& self) { return decoded(ir::print(self.function())); })
      .def("add_winner",
           [](Executable& self, int warps, int stages, int registers, const std::string& off, uint64_t programs,
              uint64_t bytes) {
             self.add_winner({warps, stages, registers, gpu::Optimisations::without(off), programs, bytes});
           })
      .def("test_conditions_in_kernel", &Executable::test_conditions_in_kernel)
      .def("prepare", prepare, "in_parallel"_a = false, ReleaseGil())
      .def("to_tile_ir", stage(runtime::Stage::TileIr), nb::rv_policy::reference_internal, ReleaseGil())
      .def("to_ptx", stage(runtime::Stage::Ptx), nb::rv_policy::reference_internal, ReleaseGil())
      .def("to_cubin", stage(runtime::Stage::Cubin), nb::rv_policy::reference_internal, ReleaseGil())
      .def("load", load, ReleaseGil())
      .def("run_on_host", run_on_host);
}

/// The configs of a `tilec.tuning.contest.Contest`. The tuner runs without the GIL, and each step takes it.
class PythonContest final : public runtime::Contest {
 public:
  explicit PythonContest(nb::handle self) : self_(self) {
    kernel = nb::cast<std::string>(self.attr("kernel"));
    configs = nb::cast<std::vector<std::string>>(self.attr("spellings"));
    key = nb::cast<std::string>(self.attr("key"));
    for (const nb::handle size : self.attr("sizes")) sizes.push_back(to_address(size));
    if (const nb::object given = self.attr("stream"); !given.is_none())
      stream = reinterpret_cast<cuda::Stream>(to_address(given));
    has_own_timing = nb::cast<bool>(self.attr("has_own_timing"));
    stores_winner = nb::cast<bool>(self.attr("stores_winner"));
    recalls_winner = nb::cast<bool>(self.attr("recalls_winner"));
  }

  Executable* lower(size_t config) override {
    const nb::gil_scoped_acquire gil;
    return nb::cast<Executable*>(self_.attr("lower")(config));
  }

  void launch(size_t config) override {
    const nb::gil_scoped_acquire gil;
    self_.attr("launch")(config);
  }

  runtime::Timings time(size_t config) override {
    const nb::gil_scoped_acquire gil;
    return nb::cast<runtime::Timings>(self_.attr("time")(config));
  }

  bool rules_out(size_t config, const std::exception_ptr& error) override {
    const nb::gil_scoped_acquire gil;
    return nb::cast<bool>(self_.attr("rules_out")(config, to_python(error)));
  }

  void poll() override { check_signals(); }

 private:
  static nb::object to_python(const std::exception_ptr& error) {
    try {
      std::rethrow_exception(error);
    } catch (const nb::python_error& own) {
      return nb::borrow(own.value());
    } catch (const std::exception&) {
      set_python_error();
    }
    return nb::borrow(nb::python_error().value());
  }

  nb::handle self_;
};

void bind_tuning(nb::module_& module) {
  using runtime::Choice;
  using Code = std::vector<std::string>;
  nb::class_<Choice>(module, "Choice")
      .def_ro("config", &Choice::config)
      .def_ro("is_final", &Choice::is_final)
      .def_ro("needs_reset", &Choice::needs_reset)
      .def_ro("timings", &Choice::timings);
  module.def("choose", [](nb::handle configs) {
    PythonContest contest(configs);
    const runtime::Device device = selection().device;
    const nb::gil_scoped_release release;
    return runtime::choose(contest, device);
  });
  module.def("compile_all", [](nb::handle configs) {
    PythonContest contest(configs);
    const nb::gil_scoped_release release;
    return runtime::compile_all(contest);
  });
  module.def("load_choice", [](nb::handle configs, const Code& code) {
    const PythonContest contest(configs);
    return runtime::StoredChoice(contest, code).load(false);
  });
  module.def("store_choice",
             [](nb::handle configs, const Code& code, size_t winner, std::vector<runtime::Timings> timings) {
               const PythonContest contest(configs);
               runtime::StoredChoice(contest, code).store({.config = winner, .timings = std::move(timings)});
             });
}

/// From each name that the language has for a number type.
nb::dict dtype_spellings() {
  nb::dict spellings;
  for (int index = 1; index < frontend::kDTypeCount; ++index) {
    const auto dtype = static_cast<frontend::DType>(index);
    for (const std::string_view name : {name_of(dtype), attribute_name_of(dtype), signature_of(dtype)})
      spellings[decoded(name)] = decoded(signature_of(dtype));
  }
  return spellings;
}

std::string cache_folder() { return runtime::Settings::from_environment().cache_folder; }

const Binding kBinding("runtime", [](nb::module_& module) {
  set_interrupt_check(check_signals_on_main_thread);
  bind_build(module);
  bind_executable(module);
  bind_tuning(module);
  module.attr("TRITON_VERSION") = decoded(frontend::kTritonVersion);
  module.def("set_has_build_hooks", [](bool any) { has_build_hooks = any; });
  module.def("dtype_spellings", dtype_spellings);
  module.def("build_identity", &runtime::build_identity);
  module.def("parse_architecture", [](const std::string& name) { return runtime::parse_architecture(name); });
  module.def("capability_to_compile_for", &runtime::capability_to_compile_for);
  module.def("overridden_architecture", &runtime::overridden_architecture);
  module.def("switch_variable", [](const std::string& name) { return switch_variable(name.c_str()); });
  module.def("select", [](const std::string& device, int capability) {
    select({runtime::parse_device(device), capability});
  });
  const auto describe_selection = [](bool for_launch) {
    const runtime::Selection& chosen = selection(for_launch);
    return std::pair(std::string(name_of(chosen.device)), chosen.capability);
  };
  module.def("selection", describe_selection, "for_launch"_a = false);
  module.def("current_capability", [] { return selection(false).target().capability; });
  module.def("shared_memory_limit", [](int capability) { return gpu::target_of(capability).shared_bytes; });
  module.def("cache_folder", [] { return owned(PyUnicode_DecodeFSDefault(cache_folder().c_str())); });
  module.def("selftest_record", [] {
    return owned(
        PyUnicode_DecodeFSDefault(runtime::selftest_record(cache_folder(), *cuda::current_context().device).c_str()));
  });
  module.def("cache_usage", [] {
    const runtime::CacheUsage usage = runtime::cache_usage(cache_folder());
    return std::pair(usage.entries, usage.bytes);
  });
  module.def("clear_cache", [] {
    const runtime::CacheUsage usage = runtime::clear_cache(cache_folder());
    return std::pair(usage.entries, usage.bytes);
  });
});

}  // namespace
}  // namespace tilec::python
