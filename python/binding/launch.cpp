// `kernel[grid](...)`. While a kernel's `run`, and that of each wrapper around it, is the one that tilec defines, the
// launch does what they would do without entering Python. Anything unusual goes to the outermost `run` instead, which
// is therefore the definition of the behaviour.

#include <nanobind/stl/string.h>
#include <structmember.h>

#include <array>

#include "binding/launch_arguments.h"
#include "binding/launch_dispatcher.h"
#include "binding/module.h"

namespace tilec::python {
namespace {

using Call = Dispatcher::Call;

/// tilec's own `run` functions and classes. Each is null until its module is imported.
struct Originals {
  PyObject* jit_run = nullptr;
  PyObject* autotuner_run = nullptr;
  PyObject* heuristics_run = nullptr;
  PyObject* config_class = nullptr;
  PyObject* dispatcher_class = nullptr;
} originals;

bool has_launch_hooks = false;

/// The function behind `kernel.run`, or null if that is not a method of `kernel`.
PyObject* run_function_of(nb::handle kernel) {
  const nb::object run = attribute(kernel, names.run);
  const bool is_method = PyMethod_Check(run.ptr()) && PyMethod_GET_SELF(run.ptr()) == kernel.ptr();
  return is_method ? PyMethod_GET_FUNCTION(run.ptr()) : nullptr;
}

/// The same tuple as `Autotuner._key` makes, or null.
nb::object tuning_key(nb::handle tuner, Call& call) {
  const nb::object keys = attribute(tuner, names.keys);
  if (!PyList_CheckExact(keys.ptr()) && !PyTuple_CheckExact(keys.ptr())) return {};
  runtime::InlineVector<PyObject*, 64> items;
  for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(keys.ptr()); ++i) {
    if (PyObject* value = call.find_parameter(PySequence_Fast_GET_ITEM(keys.ptr(), i))) items.push_back(value);
  }
  call.for_each_given([&](PyObject* /*name*/, PyObject* value, bool is_parameter) {
    if (PyObject* text = is_parameter ? ArgumentReader::dtype_text_of(value) : nullptr) items.push_back(text);
  });
  nb::object key = owned(PyTuple_New(static_cast<Py_ssize_t>(items.size())));
  for (size_t i = 0; i < items.size(); ++i) PyTuple_SET_ITEM(key.ptr(), i, Py_NewRef(items[i]));
  return key;
}

/// Null if this launch has not been tuned yet.
nb::object chosen_config(nb::handle tuner, Call& call) {
  const nb::object configs = attribute(tuner, names.configs);
  if (PyObject_Length(configs.ptr()) == 1) return owned(PySequence_GetItem(configs.ptr(), 0));
  const nb::object cache = attribute(tuner, names.cache);
  const nb::object key = PyDict_CheckExact(cache.ptr()) ? tuning_key(tuner, call) : nb::object();
  return key.is_valid() ? nb::borrow(PyDict_GetItem(cache.ptr(), key.ptr())) : nb::object();
}

bool apply_config(nb::handle tuner, Call& call) {
  const nb::object config = chosen_config(tuner, call);
  if (!config.is_valid() || config.type().ptr() != originals.config_class) return false;
  const nb::object kwargs = attribute(config, names.kwargs);
  if (!PyDict_Check(kwargs.ptr())) return false;

  PyObject* name = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(kwargs.ptr(), &at, &name, &value) != 0;) {
    if (call.try_set(name, call.keep(nb::borrow(value))) != Call::Outcome::Set) return false;
  }
  for (PyObject* option : {names.num_warps, names.num_ctas, names.num_stages, names.maxnreg}) {
    value = call.keep(attribute(config, option));
    if (value != Py_None && call.try_set(option, value) != Call::Outcome::Set) return false;
  }
  if (PyObject_SetAttr(tuner.ptr(), names.best_config, config.ptr()) != 0) throw nb::python_error();
  if (const nb::object hook = attribute(config, names.pre_hook); !hook.is_none()) hook(call.given());
  return true;
}

bool apply_heuristics(nb::handle heuristics, Call& call) {
  const nb::object values = attribute(heuristics, names.values);
  if (!PyDict_Check(values.ptr())) return false;
  const nb::dict given = call.given();
  PyObject* name = nullptr;
  PyObject* heuristic = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(values.ptr(), &at, &name, &heuristic) != 0;) {
    PyObject* value = call.keep(owned(PyObject_CallOneArg(heuristic, given.ptr())));
    if (call.try_set(name, value, true) != Call::Outcome::Set) return false;
    if (PyDict_SetItem(given.ptr(), name, value) != 0) throw nb::python_error();
  }
  return true;
}

/// Gives the CompiledKernel, or null if Python must do this launch.
nb::object launch_natively(PyObject* outermost, PyObject* grid, PyObject* const* args, size_t count,
                           PyObject* keywords) {
  if (has_launch_hooks || Dispatcher::intercepted || grid == Py_None) return {};
  struct Wrapper {
    nb::object object;
    bool is_tuner = false;
  };
  std::array<Wrapper, 6> wrappers;
  size_t depth = 0;
  nb::object kernel = nb::borrow(outermost);
  for (PyObject* run = run_function_of(kernel); run != originals.jit_run; run = run_function_of(kernel)) {
    const bool is_known = run != nullptr && (run == originals.autotuner_run || run == originals.heuristics_run);
    if (!is_known || depth == wrappers.size()) return {};
    wrappers[depth++] = {kernel, run == originals.autotuner_run};
    kernel = attribute(kernel, names.fn);
  }

  const nb::object held = attribute(kernel, names._dispatcher);
  if (held.type().ptr() != originals.dispatcher_class) return {};
  Dispatcher& dispatcher = *nb::inst_ptr<Dispatcher>(held);
  if (dispatcher.has_hooks()) return {};

  Call call(dispatcher, args, count);
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
    if (call.try_set(PyTuple_GET_ITEM(keywords, i), args[count + i]) != Call::Outcome::Set) return {};
  }
  for (size_t i = 0; i < depth; ++i) {
    const auto& [object, is_tuner] = wrappers[i];
    if (!(is_tuner ? apply_config(object, call) : apply_heuristics(object, call))) return {};
  }
  return dispatcher.run(kernel, call, {.grid = grid});
}

nb::object launch_in_python(PyObject* kernel, PyObject* grid, PyObject* const* args, size_t count, PyObject* keywords) {
  const nb::dict kwargs;
  kwargs[names.grid] = nb::handle(grid);
  kwargs[names.warmup] = false;
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
    kwargs[PyTuple_GET_ITEM(keywords, i)] = nb::handle(args[count + i]);
  }
  return owned(PyObject_VectorcallDict(attribute(kernel, names.run).ptr(), args, count, kwargs.ptr()));
}

/// What `kernel[grid]` gives.
struct Launcher {
  PyObject ob_base;
  vectorcallfunc vectorcall;
  PyObject* kernel;
  PyObject* grid;

  static inline PyTypeObject* type = nullptr;

  static Launcher& of(PyObject* self) { return *reinterpret_cast<Launcher*>(self); }

  static PyObject* make(PyObject* kernel, PyObject* grid) {
    Launcher* self = PyObject_GC_New(Launcher, type);
    if (self == nullptr) return nullptr;
    self->vectorcall = call;
    self->kernel = Py_NewRef(kernel);
    self->grid = Py_NewRef(grid);
    PyObject_GC_Track(self);
    return &self->ob_base;
  }

  static PyObject* call(PyObject* self, PyObject* const* args, size_t count_and_flag, PyObject* keywords) {
    const size_t count = PyVectorcall_NARGS(count_and_flag);
    try {
      nb::object result = launch_natively(of(self).kernel, of(self).grid, args, count, keywords);
      if (!result.is_valid()) result = launch_in_python(of(self).kernel, of(self).grid, args, count, keywords);
      return result.release().ptr();
    } catch (const std::exception&) {
      // Not `...`, which would swallow the unwinding that ends a daemon thread when the interpreter exits.
      set_python_error();
      return nullptr;
    }
  }

  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(of(self).kernel);
    Py_VISIT(of(self).grid);
    return 0;
  }

  static void destroy(PyObject* self) {
    PyObject_GC_UnTrack(self);
    Py_DECREF(of(self).kernel);
    Py_DECREF(of(self).grid);
    PyObject_GC_Del(self);
    Py_DECREF(type);
  }
};

template <class Function>
PyType_Slot slot(int id, Function* function) {
  return {id, reinterpret_cast<void*>(function)};
}

void add_types(nb::module_& module) {
  static PyMemberDef members[] = {{"__vectorcalloffset__", T_PYSSIZET, offsetof(Launcher, vectorcall), READONLY},
                                  {"kernel", T_OBJECT, offsetof(Launcher, kernel), READONLY},
                                  {"grid", T_OBJECT, offsetof(Launcher, grid), READONLY},
                                  {}};
  static PyType_Slot launcher_slots[] = {slot(Py_tp_call, PyVectorcall_Call),
                                         slot(Py_tp_traverse, Launcher::traverse),
                                         slot(Py_tp_dealloc, Launcher::destroy),
                                         {Py_tp_members, members},
                                         {}};
  static PyType_Spec launcher = {"tilec._core.launch.Launcher", sizeof(Launcher), 0,
                                 Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                                     Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
                                 launcher_slots};
  Launcher::type = reinterpret_cast<PyTypeObject*>(owned(PyType_FromSpec(&launcher)).release().ptr());

  // It has no fields, so its subclasses are ordinary Python classes that inherit one slot.
  static PyType_Slot launchable_slots[] = {slot(Py_mp_subscript, Launcher::make), {}};
  static PyType_Spec launchable = {"tilec._core.launch.Launchable", sizeof(PyObject), 0,
                                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, launchable_slots};
  module.attr("Launchable") = owned(PyType_FromSpec(&launchable));
}

const Binding kBinding("launch", [](nb::module_& module) {
  names.intern();
  add_types(module);
  bind_dispatcher(module);
  originals.dispatcher_class = nb::type<Dispatcher>().ptr();
  module.def("register_jit", [](nb::object run) { originals.jit_run = run.release().ptr(); });
  module.def("register_wrappers", [](nb::object autotuner_run, nb::object heuristics_run, nb::object config_class) {
    originals.autotuner_run = autotuner_run.release().ptr();
    originals.heuristics_run = heuristics_run.release().ptr();
    originals.config_class = config_class.release().ptr();
  });
  module.def("set_has_launch_hooks", [](bool any) { has_launch_hooks = any; });
  module.def("set_intercepted", [](bool on) { Dispatcher::intercepted = on; });
  module.def("invalidate_all", &Dispatcher::invalidate_all);
  module.def("validate_descriptor", &ArgumentReader::validate_descriptor);
});

}  // namespace
}  // namespace tilec::python
