#include "binding/launch_dispatcher.h"

#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "binding/launch_arguments.h"
#include "binding/launch_torch.h"
#include "binding/module.h"
#include "passes/passes.h"
#include "support/spelling.h"

namespace tilec::python {

using frontend::Argument;
using namespace nb::literals;

namespace {

runtime::ParameterRule rule_of(nb::handle parameter) {
  runtime::ParameterRule rule{.name = nb::cast<std::string>(parameter.attr("name")),
                              .is_constexpr = nb::cast<bool>(parameter.attr("is_constexpr")),
                              .specialize = !nb::cast<bool>(parameter.attr("do_not_specialize"))};
  rule.specialize_alignment = rule.specialize && !nb::cast<bool>(parameter.attr("do_not_specialize_on_alignment"));
  const auto annotation = nb::cast<std::string>(parameter.attr("annotation_type"));
  rule.type = frontend::type_from_signature(annotation).value_or(frontend::Type{});
  rule.type.is_const = nb::cast<bool>(parameter.attr("is_const"));
  return rule;
}

/// A launch that no compiled kernel fits. `JITFunction._compile` gets it, and calls `lower`.
struct PendingSpecialization {
  std::vector<uint64_t> key;
  size_t argument_count = 0;
  runtime::Destination target;
  uint64_t epoch = 0;
  std::shared_ptr<const Watches> watches;

  std::vector<Argument> arguments(PythonHost& host) const {
    return runtime::Specialization::arguments(key, argument_count,
                                              [&](uint32_t id) { return host.to_value(constant_with_id(id)); });
  }

  /// `given` is a tilec.kernels.options.Options.
  runtime::Executable* lower(nb::handle function, std::string name, nb::handle given, std::optional<int> num_threads,
                             bool coverage, bool is_standalone) {
    const auto flag = [&](const char* option) { return static_cast<bool>(nb::bool_(given.attr(option))); };
    const auto number = [&](const char* option) {
      return nb::cast<std::optional<int>>(given.attr(option)).value_or(0);
    };
    const auto text = [&](const char* option) { return nb::cast<std::optional<std::string>>(given.attr(option)); };
    const runtime::KernelOptions options{.num_warps = number("num_warps"),
                                         .num_stages = number("num_stages"),
                                         .max_registers = number("maxnreg"),
                                         .fuse_multiply_add = flag("enable_fp_fusion"),
                                         .flush_subnormals = flag("enable_reflect_ftz"),
                                         .cooperative = flag("launch_cooperative_grid"),
                                         .num_threads = num_threads,
                                         .is_dependent = flag("launch_pdl"),
                                         .least_shared_bytes = number("min_shared_mem"),
                                         .num_ctas = number("num_ctas")};
    options.validate();
    runtime::Settings settings = runtime::Settings::from_environment();
    if (const auto words = text("ptx_options")) settings.set_ptxas_options(*words);
    if (is_standalone) settings.stand_alone();
    frontend::Options lowering = runtime::lowering_options(target, options, settings);
    lowering.name = std::move(name);
    // An interceptor wants the kernel's own assertions, and finds overflow better than the traps do.
    lowering.debug = flag("debug") || Dispatcher::intercepted;
    lowering.sanitize_overflow = flag("sanitize_overflow") && !Dispatcher::intercepted;
    lowering.coverage = coverage;
    lowering.can_inspect = target.device == runtime::Device::Cpu && !num_threads;
    lowering.is_checked = Dispatcher::intercepted;
    if (const auto precision = text("default_dot_input_precision"))
      lowering.default_dot_precision = runtime::parse_precision(*precision);
    PythonHost host;
    ir::Function lowered = frontend::lower(host, host.to_value(function), arguments(host), lowering);
    if (lowering.is_checked) passes::guard_shared_arrays(lowered);
    watches = std::make_shared<Watches>(host.watches());
    return new runtime::Executable(std::move(lowered), options, target, std::move(settings));
  }

  /// For each argument: ("constant", value), ("scalar", dtype, indirections, is_const, divisibility, non_negative),
  /// ("descriptor", dtype, block shape) or ("tuple", members).
  nb::list describe() const {
    PythonHost host;
    return describe(host, arguments(host));
  }

  static nb::list describe(PythonHost& host, const std::vector<Argument>& all) {
    nb::list rows;
    for (const Argument& argument : all) {
      const frontend::Type& type = argument.type;
      const std::string dtype(frontend::name_of(type.dtype));
      if (argument.form == Argument::Form::Constant) {
        rows.append(nb::make_tuple("constant", host.to_python(argument.value)));
      } else if (argument.form == Argument::Form::Scalar) {
        rows.append(nb::make_tuple("scalar", dtype, int{type.indirections}, type.is_const, argument.divisibility,
                                   argument.non_negative));
      } else if (argument.form == Argument::Form::Descriptor) {
        nb::list block_shape;
        for (const int side : type.shape) block_shape.append(side);
        rows.append(nb::make_tuple("descriptor", dtype, block_shape));
      } else {
        rows.append(nb::make_tuple("tuple", describe(host, argument.members)));
      }
    }
    return rows;
  }
};

void launch_on_host(nb::handle kernel, const runtime::Grid& grid, const ArgumentReader& reader,
                    const runtime::Specialization& specialization) {
  nb::list bits;
  for (const uint64_t value : specialization.values()) bits.append(value);
  const runtime::Footprints footprints = specialization.footprints();
  helper("kernels.host", "launch")(kernel, nb::make_tuple(grid[0], grid[1], grid[2]), reader.objects(), bits,
                                   HeldFootprints{{footprints.begin(), footprints.end()}});
}

nb::object run_with(Dispatcher& dispatcher, nb::handle function, const nb::tuple& args, const nb::dict& kwargs,
                    const Dispatcher::Request& request) {
  Dispatcher::Call call(dispatcher, &PyTuple_GET_ITEM(args.ptr(), 0), args.size());
  for (const auto [name, value] : kwargs) call.set(name.ptr(), value.ptr());
  return dispatcher.run(function, call, request);
}

}  // namespace

KeywordTable::KeywordTable(const std::vector<nb::object>& names) : entries_(std::bit_ceil(4 * names.size())) {
  for (uint32_t slot = 0; slot < names.size(); ++slot) {
    const Entry* earlier = find(names[slot].ptr());
    Entry& entry = entries_[position_of(earlier != nullptr ? earlier->name : names[slot].ptr())];
    if (earlier != nullptr) {
      entry.option_slot = slot;
    } else {
      entry = {names[slot].ptr(), slot};
    }
  }
}

const KeywordTable::Entry* KeywordTable::find_by_text(PyObject* name) const {
  if (!PyUnicode_Check(name)) return nullptr;
  for (const Entry& entry : entries_) {
    if (entry.name != nullptr && PyUnicode_Compare(entry.name, name) == 0) return &entry;
  }
  return nullptr;
}

Dispatcher::Call::Call(const Dispatcher& dispatcher, PyObject* const* positional, size_t count)
    : dispatcher_(dispatcher),
      positional_(std::min(count, dispatcher.positional_count_)),
      slots_(dispatcher.names_.size(), nullptr) {
  std::copy_n(positional, positional_, slots_.data());
  if (dispatcher.has_variadic_) {
    nb::list rest;
    for (size_t i = positional_; i < count; ++i) rest.append(nb::handle(positional[i]));
    slots_[dispatcher.positional_count_] = keep(nb::tuple(rest));
  } else if (count > positional_) {
    raise_error("ArgumentError", fmt::format("{}() takes {} positional arguments but {} were given", dispatcher.name_,
                                             positional_, count));
  }
}

Dispatcher::Call::~Call() {
  for (PyObject* object : kept_) Py_DECREF(object);
}

PyObject* Dispatcher::Call::keep(nb::object value) {
  kept_.push_back(value.ptr());
  return value.release().ptr();
}

Dispatcher::Call::Outcome Dispatcher::Call::try_set(PyObject* name, PyObject* value, bool replace) {
  const KeywordTable::Entry* entry = dispatcher_.keywords_.find(name);
  if (entry == nullptr) return Outcome::Unknown;
  const uint32_t slot = entry->slot;
  if (slots_[slot] == nullptr) {
    keywords_.push_back(slot);
  } else if (!replace || slot < positional_) {
    return Outcome::Repeated;
  }
  slots_[slot] = value;
  if (entry->option_slot != KeywordTable::kNone) slots_[entry->option_slot] = value;
  return Outcome::Set;
}

void Dispatcher::Call::set(PyObject* name, PyObject* value) {
  const Outcome outcome = try_set(name, value);
  if (outcome == Outcome::Set) return;
  const nb::str keyword{nb::handle(name)};
  std::vector<std::string> known;
  for (const auto& each : dispatcher_.names_) known.emplace_back(nb::str(each).c_str());
  const std::string advice = did_you_mean(keyword.c_str(), known);
  raise_error("ArgumentError",
              outcome == Outcome::Repeated
                  ? fmt::format("{}() got multiple values for argument '{}'", dispatcher_.name_, keyword.c_str())
                  : fmt::format("Keyword argument {} was specified but unrecognised: it is neither a parameter of {} "
                                "nor a launch option{}",
                                keyword.c_str(), dispatcher_.name_, advice.empty() ? "" : "; " + advice));
}

PyObject* Dispatcher::Call::find_parameter(PyObject* name) const {
  const KeywordTable::Entry* entry = dispatcher_.keywords_.find(name);
  return entry != nullptr && entry->slot < dispatcher_.rules_.size() ? slots_[entry->slot] : nullptr;
}

nb::dict Dispatcher::Call::given() const {
  nb::dict given;
  for_each_given([&](PyObject* name, PyObject* value, bool /*is_parameter*/) {
    if (PyDict_SetItem(given.ptr(), name, value) != 0) throw nb::python_error();
  });
  return given;
}

void Dispatcher::Call::apply_defaults() {
  std::string missing;
  size_t missing_count = 0;
  for (size_t slot = positional_; slot < dispatcher_.rules_.size(); ++slot) {
    if (slots_[slot] == nullptr) slots_[slot] = dispatcher_.defaults_[slot].ptr();
    if (slots_[slot] != nullptr) continue;
    missing += fmt::format("{}'{}'", missing_count++ > 0 ? ", " : "", dispatcher_.rules_[slot].name);
  }
  if (missing_count > 0) {
    raise_error("ArgumentError", fmt::format("{}() missing {} required positional argument{}: {}", dispatcher_.name_,
                                             missing_count, missing_count > 1 ? "s" : "", missing));
  }
}

Dispatcher::Dispatcher(std::string name, const nb::list& parameters, const nb::tuple& options, const nb::tuple& ignored,
                       nb::list hooks)
    : name_(std::move(name)), hooks_(std::move(hooks)) {
  for (const nb::handle parameter : parameters) {
    const auto kind = nb::cast<std::string>(parameter.attr("kind"));
    positional_count_ += kind == "positional" ? 1 : 0;
    has_variadic_ |= kind == "variadic";
    rules_.push_back(rule_of(parameter));
    defaults_.push_back(nb::cast<bool>(parameter.attr("has_default")) ? parameter.attr("default") : nb::object());
    parameter_names_[parameter.attr("name")] = nb::none();
    names_.push_back(parameter.attr("name"));
  }
  option_end_ = names_.size() + options.size();
  for (const nb::handle option : options + ignored) names_.push_back(nb::borrow(option));
  keywords_ = KeywordTable(names_);
}

nb::object Dispatcher::run(nb::handle function, Call& call, const Request& request) {
  call.apply_defaults();
  const bool launches = request.goal == Request::Goal::Launch;
  const bool is_ahead = request.goal >= Request::Goal::Compile;
  runtime::Selection chosen = selection(!is_ahead);
  if (intercepted) chosen.device = runtime::Device::Cpu;
  runtime::Placement placement;
  if (request.capability != 0) {
    // This asks nothing of the driver, which a forked process cannot use.
    const runtime::Device device = chosen.device == runtime::Device::Cuda ? chosen.device : runtime::Device::Sim;
    placement.target = {device, request.capability, request.capability};
  } else {
    placement = is_ahead ? runtime::Placement{chosen.target()} : chosen.place();
  }
  const bool on_gpu = chosen.device == runtime::Device::Cuda;

  runtime::Specialization specialization;
  ArgumentReader reader(specialization, launches ? placement.gpu.device : nullptr, launches && !on_gpu);
  for (size_t slot = 0; slot < rules_.size(); ++slot) reader.read(rules_[slot], call.slots_[slot]);
  for (size_t slot = rules_.size(); slot < option_end_; ++slot) {
    if (call.slots_[slot] == nullptr) continue;
    specialization.add_word(slot);
    reader.read_constant(call.slots_[slot]);
  }
  specialization.add_word(placement.target.key() << 1 | (intercepted ? 1 : 0));
  if (request.goal == Request::Goal::Describe) return pending(specialization.key(), placement.target);

  if (std::exchange(epoch_, current_epoch_) != current_epoch_) clear();
  const Compiled* compiled = kernels_.find(specialization.key());
  if (compiled != nullptr && !compiled->watches->is_empty()) {
    // Python code may run from here on, and may clear the table.
    const std::shared_ptr<const Watches> watches = compiled->watches;
    if (!watches->still_hold(name_)) clear();
    compiled = kernels_.find(specialization.key());
  }
  if (compiled == nullptr) compiled = compile(function, call, specialization.key(), placement.target, request.goal);
  if (compiled == nullptr) return nb::none();
  nb::object kernel = compiled->kernel;
  const nb::object held = compiled->executable;
  runtime::Executable& executable = *nb::inst_ptr<runtime::Executable>(held);
  if (request.goal == Request::Goal::Guess) executable.expect_likeliest();
  if (request.goal == Request::Goal::WarmUp) {
    executable.expect(likely_grid(executable.depends_on_grid() ? request.grid : nb::none(), call),
                      specialization.values(), specialization.footprints());
  }
  if (!launches) return kernel;

  const runtime::Grid grid = evaluate_grid(request.grid, call);
  if (!on_gpu) {
    launch_on_host(kernel, grid, reader, specialization);
    return kernel;
  }
  const std::vector<cuda::Stream>& others = reader.array_streams();
  const cuda::Stream stream = request.stream
                                  ? *request.stream
                                  : current_stream(placement.gpu.device->ordinal, others.empty() ? nullptr : others[0]);
  {
    // The first launch compiles, and any launch blocks while the GPU's queue is full.
    const nb::gil_scoped_release release;
    for (const cuda::Stream other : others) cuda::order_streams(other, stream);
    executable.launch(placement.gpu, grid, stream, specialization.values(), specialization.footprints());
    for (const cuda::Stream other : others) cuda::order_streams(stream, other);
  }
  return kernel;
}

nb::object Dispatcher::pending(runtime::Key key, const runtime::Destination& target) const {
  return nb::cast(PendingSpecialization{{key.begin(), key.end()}, rules_.size(), target, epoch_});
}

const Dispatcher::Compiled* Dispatcher::compile(nb::handle function, const Call& call, runtime::Key key,
                                                const runtime::Destination& target, Request::Goal goal) {
  nb::dict options;
  for (size_t slot = rules_.size(); slot < option_end_; ++slot) {
    if (call.slots_[slot] != nullptr) options[names_[slot]] = nb::handle(call.slots_[slot]);
  }
  nb::dict constants;
  for (size_t slot = 0; slot < rules_.size(); ++slot) {
    if (rules_[slot].is_constexpr) constants[names_[slot]] = nb::handle(call.slots_[slot]);
  }
  const nb::object wanted = pending(key, target);
  Compiled compiled{.kernel = function.attr("_compile")(wanted, constants, options, goal != Request::Goal::Launch)};
  if (compiled.kernel.is_none()) return nullptr;
  compiled.executable = compiled.kernel.attr("_executable");
  TILEC_ASSERT(nb::isinstance<runtime::Executable>(compiled.executable));
  auto& specialization = nb::cast<PendingSpecialization&>(wanted);
  compiled.watches = std::move(specialization.watches);
  return &kernels_.insert(key, std::move(compiled));
}

Dispatcher Dispatcher::pinned(nb::handle kernel, nb::handle specialization, const nb::dict& fixed) const {
  const auto& compiled = nb::cast<const PendingSpecialization&>(specialization);
  PythonHost host;
  const std::vector<Argument> arguments = compiled.arguments(host);
  Dispatcher twin = *this;
  twin.kernels_.clear();
  twin.has_variadic_ = false;
  twin.epoch_ = compiled.epoch;
  twin.defaults_.assign(option_end_, {});
  for (size_t slot = 0; slot < option_end_; ++slot) {
    if (slot < rules_.size()) twin.rules_[slot] = rules_[slot].pinned_to(arguments[slot]);
    const bool is_fixed = slot >= rules_.size() || rules_[slot].is_constexpr;
    if (is_fixed) twin.defaults_[slot] = nb::borrow(PyDict_GetItem(fixed.ptr(), names_[slot].ptr()));
  }
  twin.kernels_.insert(compiled.key, {nb::borrow(kernel), kernel.attr("_executable"), std::make_shared<Watches>()});
  return twin;
}

void Dispatcher::relaunch(nb::handle function, const Request& request, PyObject* const* arguments, size_t count) {
  const auto fewest = static_cast<size_t>(std::ranges::count(rules_, false, &runtime::ParameterRule::is_constexpr));
  if (count != rules_.size() && count != fewest) {
    raise_error("ArgumentError",
                fmt::format("the compiled {} takes {} arguments, or {} without its constexprs, but {} were given",
                            name_, rules_.size(), fewest, count));
  }
  Call call(*this, nullptr, 0);
  for (size_t slot = 0; slot < option_end_; ++slot) {
    const bool is_fixed = slot >= rules_.size() || rules_[slot].is_constexpr;
    call.slots_[slot] = is_fixed ? defaults_[slot].ptr() : *arguments;
    if (!is_fixed || (count != fewest && slot < count)) ++arguments;
  }
  run(function, call, request);
}

runtime::Grid Dispatcher::evaluate_grid(nb::handle grid, const Call& call) const {
  nb::object sides = nb::borrow(grid);
  if (!PyTuple_Check(grid.ptr()) && PyCallable_Check(grid.ptr()) != 0) {
    // Copying a dict that has the keys already is much quicker than growing one.
    const nb::object bound = owned(PyDict_Copy(parameter_names_.ptr()));
    for (size_t slot = 0; slot < rules_.size(); ++slot)
      PyDict_SetItem(bound.ptr(), names_[slot].ptr(), call.slots_[slot]);
    sides = owned(PyObject_CallOneArg(grid.ptr(), bound.ptr()));
  }
  const auto refuse = [&] {
    PyErr_Clear();
    raise_error("ArgumentError", fmt::format("the grid of {} must be a tuple of 1 to 3 integers, got {}", name_,
                                             nb::repr(sides).c_str()));
  };
  const nb::object tuple = nb::steal(PySequence_Tuple(sides.ptr()));
  if (!tuple.is_valid() || PyTuple_GET_SIZE(tuple.ptr()) == 0) refuse();
  std::array<int64_t, 3> extents{1, 1, 1};
  for (Py_ssize_t axis = 0; axis < PyTuple_GET_SIZE(tuple.ptr()); ++axis) {
    const int64_t extent = PyLong_AsLongLong(PyTuple_GET_ITEM(tuple.ptr(), axis));
    if ((extent == -1 && PyErr_Occurred() != nullptr) || (axis >= 3 && extent != 1)) refuse();
    if (axis < 3) extents[axis] = extent;
  }
  return runtime::checked_grid(extents, name_);
}

/// Triton does not look at the grid of a warm-up, so it may be anything.
runtime::Grid Dispatcher::likely_grid(nb::handle grid, const Call& call) const {
  constexpr runtime::Grid kOneProgram = {1, 1, 1};
  try {
    return grid.is_none() ? kOneProgram : evaluate_grid(grid, call);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return kOneProgram;
  } catch (const LaunchError&) {
    return kOneProgram;
  }
}

nb::list Dispatcher::kernels() const {
  nb::list kernels;
  for (const auto& [key, compiled] : kernels_) kernels.append(compiled.kernel);
  return kernels;
}

int Dispatcher::traverse(visitproc visit, void* arg) const {
  Py_VISIT(hooks_.ptr());
  for (const nb::object& value : defaults_) Py_VISIT(value.ptr());
  for (const auto& [key, compiled] : kernels_) {
    Py_VISIT(compiled.kernel.ptr());
    if (const int result = compiled.watches->traverse(visit, arg)) return result;
  }
  return 0;
}

void bind_dispatcher(nb::module_& module) {
  // A kernel refers to its function, which holds the dispatcher, so the collector must see through it.
  const traverseproc traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    return nb::inst_ready(self) ? nb::inst_ptr<Dispatcher>(self)->traverse(visit, arg) : 0;
  };
  const inquiry clear = [](PyObject* self) {
    nb::inst_ptr<Dispatcher>(self)->clear();
    return 0;
  };
  static const PyType_Slot kSlots[] = {
      {Py_tp_traverse, reinterpret_cast<void*>(traverse)}, {Py_tp_clear, reinterpret_cast<void*>(clear)}, {}};

  using Goal = Dispatcher::Request::Goal;
  const auto launch = [](Dispatcher& self, nb::handle function, const nb::tuple& args, const nb::dict& kwargs,
                         nb::handle grid, std::optional<uint64_t> stream) {
    Dispatcher::Request request{.grid = grid};
    if (stream) request.stream = reinterpret_cast<cuda::Stream>(*stream);
    return run_with(self, function, args, kwargs, request);
  };
  const auto warm_up = [](Dispatcher& self, nb::handle function, const nb::tuple& args, const nb::dict& kwargs,
                          nb::handle grid) {
    return run_with(self, function, args, kwargs, {Goal::WarmUp, grid});
  };
  const auto compile = [](Dispatcher& self, nb::handle function, const nb::dict& kwargs, int capability, bool guesses) {
    return run_with(self, function, nb::tuple(), kwargs,
                    {.goal = guesses ? Goal::Guess : Goal::Compile, .capability = capability});
  };
  const auto relaunch = [](Dispatcher& self, nb::handle function, nb::handle grid, std::optional<uint64_t> stream,
                           const nb::tuple& arguments) {
    Dispatcher::Request request{.grid = grid};
    if (stream) request.stream = reinterpret_cast<cuda::Stream>(*stream);
    self.relaunch(function, request, &PyTuple_GET_ITEM(arguments.ptr(), 0), arguments.size());
  };
  // Triton's raw launcher. After the stream come two handles, unused here, the metadata, and the hooks that take it.
  const auto run = [](Dispatcher& self, nb::handle function, const nb::args& all) {
    constexpr size_t kStream = 3, kMetadata = 6, kEnter = 7, kExit = 8, kFirst = 9;
    if (all.size() < kFirst)
      raise_error("ArgumentError", "run takes a grid, a stream and five more values before the kernel's arguments");
    PyObject* const* items = &PyTuple_GET_ITEM(all.ptr(), 0);
    const auto call_hook = [&](size_t index) {
      if (items[index] != Py_None && PyObject_IsTrue(items[index]) > 0)
        nb::handle{items[index]}(nb::handle(items[kMetadata]));
    };
    const nb::object grid = owned(PyTuple_GetSlice(all.ptr(), 0, kStream));
    Dispatcher::Request request{.grid = grid};
    if (items[kStream] != Py_None) request.stream = reinterpret_cast<cuda::Stream>(to_address(items[kStream]));
    call_hook(kEnter);
    self.relaunch(function, request, items + kFirst, all.size() - kFirst);
    call_hook(kExit);
  };
  nb::class_<Dispatcher>(module, "Dispatcher", nb::type_slots(kSlots))
      .def(nb::init<std::string, const nb::list&, const nb::tuple&, const nb::tuple&, nb::list>())
      .def("launch", launch, "function"_a, "args"_a, "kwargs"_a, "grid"_a, "stream"_a.none())
      .def("warm_up", warm_up, "function"_a, "args"_a, "kwargs"_a, "grid"_a.none())
      .def("compile", compile)
      .def("describe",
           [](Dispatcher& self, const nb::tuple& args, const nb::dict& kwargs) {
             return run_with(self, nb::none(), args, kwargs, {Goal::Describe});
           })
      .def("pinned", &Dispatcher::pinned)
      .def("relaunch", relaunch, "function"_a, "grid"_a, "stream"_a.none(), "arguments"_a)
      .def("run", run)
      .def("kernels", &Dispatcher::kernels)
      .def("clear", &Dispatcher::clear);

  nb::class_<PendingSpecialization>(module, "Specialization")
      .def("lower", &PendingSpecialization::lower, "function"_a, "name"_a, "options"_a, "num_threads"_a.none(),
           "coverage"_a, "is_standalone"_a, nb::rv_policy::take_ownership)
      .def_prop_ro("capability", [](const PendingSpecialization& self) { return self.target.capability; })
      .def("describe", [](const PendingSpecialization& self) { return self.describe(); });
}

}  // namespace tilec::python
