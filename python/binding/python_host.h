#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "binding/watches.h"
#include "frontend/host.h"

namespace tilec::python {

/// The Host for kernels defined in Python: it reads live globals and runs plain Python on constexprs.
///
/// Make one for each compile, and hold the GIL while it or `frontend::lower` runs. Its values must not outlive it; the
/// IR refers to no Python object. Python's exceptions become CompileError, except KeyboardInterrupt and the like, which
/// pass through.
///
/// It recognises objects by these attributes:
///
///   __tilec_jit__ = True     on the class of a jit function, which also has
///       .fn                  the plain function, for its globals, closure and defaults
///       ._source()           (path, first_line, text): the `def`, indented and decorated or not, at that line
///   __tilec_builtin__        the path of a library function or class, as `frontend::library_member` takes it
///
/// Any other callable, such as a `constexpr_function`, runs as Python on unwrapped constexprs.
class PythonHost final : public frontend::Host {
 public:
  PythonHost();
  ~PythonHost() override;

  /// Converts a jit function or a constexpr argument. `tl.constexpr` wrappers are removed.
  frontend::Value to_value(nanobind::handle object);
  nanobind::object to_python(const frontend::Value& value);

  /// What has been read so far, and could change.
  const Watches& watches() const;

  std::optional<frontend::Value> attribute(const frontend::Value& object, std::string_view name) override;
  std::vector<std::string> attribute_names(const frontend::Value& object) override;
  frontend::Value call(frontend::Compiler& compiler, const frontend::Value& callee,
                       const frontend::CallArguments& arguments) override;
  frontend::Value apply(std::string_view function, const frontend::Values& operands) override;
  void print(std::string_view text) override;

  class Converter;

 private:
  std::unique_ptr<Converter> converter_;
};

}  // namespace tilec::python
