#include "binding/launch_support.h"

#include <optional>

namespace tilec::python {
namespace {

std::optional<runtime::Selection> chosen_selection;

}  // namespace

void Names::intern() {
#define TILEC_INTERN(name) name = PyUnicode_InternFromString(#name);
  TILEC_LAUNCH_NAMES(TILEC_INTERN)
#undef TILEC_INTERN
  torch_cuda = PyUnicode_InternFromString("torch.cuda");
}

nb::object helper(const char* module, const char* function) {
  const nb::str path(("tilec." + std::string(module)).c_str());
  const nb::object loaded = nb::steal(PyImport_GetModule(path.ptr()));
  return (loaded.is_valid() ? loaded : owned(PyImport_Import(path.ptr()))).attr(function);
}

const runtime::Selection& selection(bool for_launch) {
  if (!chosen_selection) chosen_selection = runtime::Selection::from_environment(for_launch);
  return *chosen_selection;
}

void select(const runtime::Selection& chosen) { chosen_selection = chosen; }

}  // namespace tilec::python
