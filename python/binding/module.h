#pragma once

#include <nanobind/nanobind.h>

#include <string>

namespace tilec::python {

/// Adds one file's bindings to `tilec._core`. Define one at namespace scope:
///
///     const Binding kBinding("sim", [](nanobind::module_& module) { module.def(...); });
///
/// Each gets the submodule `tilec._core.NAME`, with type information in python/tilec/_core/NAME.pyi.
/// A tilec::Error that escapes a binding becomes the matching exception of `tilec.errors`.
class Binding {
 public:
  using Bind = void (*)(nanobind::module_&);
  Binding(const char* name, Bind bind);
};

/// Throws the exception of `tilec.errors` that has this name.
[[noreturn]] void raise_error(const char* class_name, const std::string& message);

/// Sets the Python error for the exception being handled. For code that uses the CPython API directly.
void set_python_error() noexcept;

}  // namespace tilec::python
