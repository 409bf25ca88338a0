// tilec._core.coverage: which statements of a kernel have run.

#include "binding/launch_support.h"
#include "binding/module.h"
#include "runtime/executable.h"

namespace tilec::python {
namespace {

nb::list take_events(runtime::Executable& executable) {
  nb::list events;
  for (const check::CoverageEvent& event : executable.take_coverage()) {
    const SourceLocation& where = executable.function().location(event.statement).source;
    events.append(nb::make_tuple(owned(PyUnicode_DecodeFSDefault(where.file->path.c_str())), where.span.line,
                                 where.span.column - 1, event.is_skip));
  }
  return events;
}

const Binding kBinding("coverage", [](nb::module_& module) { module.def("take_events", take_events); });

}  // namespace
}  // namespace tilec::python
