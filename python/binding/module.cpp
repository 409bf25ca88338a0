#include "binding/module.h"

#include <new>
#include <utility>
#include <vector>

#include "cuda/assembler.h"
#include "support/error.h"

namespace nb = nanobind;

namespace tilec::python {
namespace {

std::vector<std::pair<const char*, Binding::Bind>>& bindings() {
  static std::vector<std::pair<const char*, Binding::Bind>> all;
  return all;
}

/// Reports may quote source text or paths that are not valid UTF-8.
nb::object text(const std::string& bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "replace"));
}

nb::object error_class(const char* name) { return nb::module_::import_("tilec.errors").attr(name); }

void raise(const nb::object& exception, const Error& error) {
  exception.attr("message") = text(error.message());
  if (const SourceLocation& where = error.where(); where.file) {
    exception.attr("file") = text(where.file->path);
    exception.attr("line") = where.span.line;
    exception.attr("column") = where.character_column();
  }
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
}

void raise(const char* class_name, const Error& error) { raise(error_class(class_name)(text(error.what())), error); }

/// Leaves exceptions that are not tilec's to the next translator.
void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const OutOfResources& error) {
    raise(error_class("OutOfResources")(error.required(), error.limit(), text(error.resource()), text(error.what())),
          error);
  } catch (const StaticAssertError& error) {
    raise("CompileTimeAssertionFailure", error);
  } catch (const CompileError& error) {
    raise("CompilationError", error);
  } catch (const LaunchError& error) {
    raise("LaunchError", error);
  } catch (const ExecutionError& error) {
    raise("ExecutionError", error);
  } catch (const cuda::AssemblerError& error) {
    raise("PTXASError", error);
  } catch (const Error& error) {
    raise("TritonError", error);
  } catch (const InternalError& error) {
    PyErr_SetObject(error_class("InternalError").ptr(), text(error.what()).ptr());
  }
}

}  // namespace

Binding::Binding(const char* name, Bind bind) { bindings().emplace_back(name, bind); }

void raise_error(const char* class_name, const std::string& message) {
  raise(class_name, Error(message));
  throw nb::python_error();
}

void set_python_error() noexcept {
  try {
    translate(std::current_exception(), nullptr);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const nb::builtin_exception& error) {
    const bool is_value = error.type() == nb::exception_type::value_error;
    PyErr_SetString(is_value ? PyExc_ValueError : PyExc_TypeError, error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  } catch (...) {
    PyErr_SetString(PyExc_SystemError, "an unknown C++ exception escaped from tilec");
  }
}

}  // namespace tilec::python

NB_MODULE(_core, module) {
  // Kernels live in module globals and reference cycles, which the interpreter need not free before it exits.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(tilec::python::translate);
  for (const auto& [name, bind] : tilec::python::bindings()) {
    nb::module_ submodule = module.def_submodule(name);
    bind(submodule);
  }
}
