#pragma once

// What the bindings of the sanitizer and the profile share.

#include <nanobind/nanobind.h>

#include <vector>

#include "check/tensor.h"
#include "cpu/executor.h"
#include "runtime/footprint.h"

namespace tilec::python {

namespace nb = nanobind;

/// A `tilec.check.staging.StagedLaunch`, in the executor's terms. Its callbacks take the GIL themselves.
class ObservedLaunch {
 public:
  explicit ObservedLaunch(nb::handle staged);
  ObservedLaunch(const ObservedLaunch&) = delete;
  ObservedLaunch& operator=(const ObservedLaunch&) = delete;
  ~ObservedLaunch() = default;

  cpu::Launch launch;
  std::vector<runtime::Footprint> footprints;
  std::vector<check::Tensor> tensors;

 private:
  std::vector<uint64_t> values_;
  std::vector<cpu::Storage> storages_;
};

/// Sends a kernel's `print` and `breakpoint` to Python.
void inspect_in_python(cpu::Launch& launch);

/// Decodes UTF-8, replacing what is not.
nb::object to_text(std::string_view text);

/// The fields of a `tilec.check.findings.Place`, in a list that is empty if `where` is nowhere.
nb::list to_places(const SourceLocation& where);
/// The same for `location`, and then for each call that led there.
nb::list to_places(const ir::Function& function, ir::LocationId location);

}  // namespace tilec::python
