#pragma once

// What the files of the launch path share. They use the CPython API directly wherever a warm launch passes, because
// the whole launch has about a microsecond. The GIL guards all their state.

#include <nanobind/nanobind.h>

#include <vector>

#include "runtime/footprint.h"
#include "runtime/settings.h"

namespace tilec::python {

namespace nb = nanobind;

#define TILEC_LAUNCH_NAMES(X) \
  X(_dispatcher)              \
  X(_initialized)             \
  X(base)                     \
  X(best_config)              \
  X(block_shape)              \
  X(cache)                    \
  X(configs)                  \
  X(data_ptr)                 \
  X(dtype)                    \
  X(fn)                       \
  X(grid)                     \
  X(keys)                     \
  X(kwargs)                   \
  X(maxnreg)                  \
  X(num_ctas)                 \
  X(num_stages)               \
  X(num_warps)                \
  X(round_f32_to_tf32)        \
  X(padding)                  \
  X(pre_hook)                 \
  X(run)                      \
  X(shape)                    \
  X(strides)                  \
  X(value)                    \
  X(values)                   \
  X(warmup)

/// Interned attribute names. They are made when the module loads, and never freed.
struct Names {
#define TILEC_FIELD(name) PyObject* name = nullptr;
  TILEC_LAUNCH_NAMES(TILEC_FIELD)
#undef TILEC_FIELD
  PyObject* torch_cuda = nullptr;

  void intern();
};

inline Names names;

/// Takes a new reference from the CPython API, or throws the pending error.
inline nb::object owned(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

inline nb::object attribute(nb::handle object, PyObject* name) { return owned(PyObject_GetAttr(object.ptr(), name)); }

inline uint64_t to_address(nb::handle integer) {
  const uint64_t address = PyLong_AsUnsignedLongLongMask(integer.ptr());
  if (address == ~uint64_t{0} && PyErr_Occurred() != nullptr) throw nb::python_error();
  return address;
}

/// A launch's footprints, on their way through Python.
struct HeldFootprints {
  std::vector<runtime::Footprint> all;
};

/// A function of `tilec.MODULE`, for the rare and slow cases that are easier in Python.
nb::object helper(const char* module, const char* function);

/// The process's choice of device. Until it is set, the environment decides: see Selection::from_environment.
const runtime::Selection& selection(bool for_launch = true);
void select(const runtime::Selection& chosen);

}  // namespace tilec::python
