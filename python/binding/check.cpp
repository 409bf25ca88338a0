// tilec._core.check: the sanitizer and the symbolic proof.

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "binding/module.h"
#include "binding/observed_launch.h"
#include "check/difference.h"
#include "check/sanitizer.h"
#include "check/symbolic/prover.h"
#include "check/unwritten.h"
#include "cpu/memory_operands.h"
#include "passes/passes.h"
#include "runtime/thread_check.h"

namespace tilec::python {
namespace {

using namespace nb::literals;

nb::dict to_dict(const ir::Function& function, const check::Finding& finding) {
  nb::dict fields;
  fields["kind"] = to_text(name_of(finding.kind));
  fields["places"] = to_places(function, finding.location);
  fields["message"] = to_text(finding.message);
  fields["program_id"] = finding.program_id;
  fields["lane"] = finding.lane;
  fields["count"] = finding.count;
  fields["parameter"] = finding.parameter;
  fields["offset"] = finding.offset;
  fields["distance"] = finding.distance;
  fields["origin"] = finding.origin;
  if (finding.related) {
    fields["related"] = nb::make_tuple(finding.related->message, to_places(function, finding.related->location));
  }
  nb::list trace;
  for (const check::TraceEntry& entry : finding.trace) {
    trace.append(nb::make_tuple(entry.depth, function.location(entry.location).source.span.line,
                                to_text(entry.expression), to_text(entry.value)));
  }
  fields["trace"] = trace;
  return fields;
}

void sanitize(runtime::Executable& executable, nb::handle staged, check::Options options, nb::list found) {
  options.starts_early = executable.options().is_dependent;
  const ObservedLaunch observed(staged);
  std::vector<check::Finding> findings;
  std::exception_ptr error;
  try {
    const nb::gil_scoped_release release;
    executable.expect(observed.launch.grid, observed.launch.arguments, observed.footprints);
    if (options.undo != check::Options::Undo::All) executable.check_fits();
    const bool is_large = executable.is_large(observed.footprints);
    if (is_large)
      check::find_overflows(executable.cpu_kernel(false), observed.launch, observed.tensors, options, findings);
    check::sanitize(executable.cpu_kernel(is_large), observed.launch, observed.tensors, options, findings);
  } catch (...) {
    error = std::current_exception();
  }
  for (const check::Finding& finding : findings) found.append(to_dict(executable.function(), finding));
  if (error) std::rethrow_exception(error);
}

nb::dict to_dict(const ir::Function& function, const sim::Fault& fault) {
  check::Finding finding{.message = fault.message()};
  std::ranges::copy(fault.block(), finding.program_id.begin());
  nb::dict fields = to_dict(function, finding);
  fields["kind"] = to_text(fault.kind() == sim::FaultKind::Assertion ? "assert" : name_of(fault.kind()));
  if (fault.message().find(passes::kOutsideSharedArray) != std::string::npos) {
    fields["kind"] = to_text(name_of(check::Kind::OutOfBounds));
    fields["message"] = to_text(passes::kOutsideSharedArray);
  }
  fields["places"] = to_places(fault.where());
  if (fault.earlier_access.file)
    fields["related"] = nb::make_tuple("the earlier access", to_places(fault.earlier_access));
  return fields;
}

/// Gives whether the launch ran to its end.
bool simulate(runtime::Executable& executable, nb::handle staged, nb::list found) {
  const ObservedLaunch observed(staged);
  const runtime::ThreadCheck result = [&] {
    const nb::gil_scoped_release release;
    return runtime::check_threads(executable, observed.launch, observed.footprints);
  }();
  for (const sim::Fault& fault : result.faults) found.append(to_dict(executable.function(), fault));
  return result.is_finished;
}

nb::list prove(runtime::Executable& executable, nb::handle staged, nb::handle solve) {
  const ObservedLaunch observed(staged);
  const ir::Function& function = executable.function();
  const check::SmtSolver solver = [&](const std::string& script) {
    auto [is_satisfiable, model] =
        nb::cast<std::pair<std::optional<bool>, std::map<std::string, int64_t>>>(solve(script));
    return check::SmtAnswer{is_satisfiable, std::move(model)};
  };
  nb::list verdicts;
  for (const check::AccessVerdict& verdict : check::prove(function, check::KernelFacts(function), observed.launch.grid,
                                                          observed.launch.arguments, observed.tensors, solver)) {
    const nb::object witness =
        verdict.witness ? nb::object(to_dict(function, *verdict.witness)) : nb::object(nb::none());
    verdicts.append(nb::make_tuple(cpu::access_noun(*verdict.access), to_places(function, verdict.access->location),
                                   to_text(name_of(verdict.verdict)), witness));
  }
  return verdicts;
}

nb::list inline_accesses(const runtime::Executable& executable) {
  const check::KernelFacts facts(executable.function());
  nb::list places;
  for (const ir::Op* op : facts.inline_accesses()) places.append(to_places(executable.function(), op->location));
  return places;
}

ir::Scalar element_of(const runtime::Executable& executable, size_t parameter) {
  const ir::Function& function = executable.function();
  return function.type(function.body().arguments.at(parameter)).scalar;
}

check::Difference difference(const nb::bytes& first, const nb::bytes& second, const std::string& element) {
  const auto span = [](const nb::bytes& bytes) {
    return std::span(static_cast<const std::byte*>(bytes.data()), bytes.size());
  };
  const std::optional<ir::Scalar> type = ir::scalar_named(element);
  if (!type) throw nb::value_error("no such type of element");
  return check::difference_between(span(first), span(second), *type);
}

const Binding kBinding("check", [](nb::module_& module) {
  using check::Difference;
  using Undo = check::Options::Undo;
  nb::enum_<Undo>(module, "Undo")
      .value("NONE", Undo::None)
      .value("OUTSIDE_ARGUMENTS", Undo::OutsideArguments)
      .value("ALL", Undo::All);
  nb::class_<check::Options>(module, "Options")
      .def(nb::init<Undo, bool, bool, bool, bool, bool>(), "undo"_a, "index_overflow"_a, "races"_a, "masked_lanes"_a,
           "division_by_zero"_a, "nans"_a);
  nb::class_<Difference>(module, "Difference")
      .def_ro("largest", &Difference::largest)
      .def_ro("index", &Difference::index)
      .def_ro("first", &Difference::first)
      .def_ro("second", &Difference::second)
      .def_ro("magnitude", &Difference::magnitude)
      .def_ro("of_totals", &Difference::of_totals);
  module.def("difference", difference);
  module.def("inline_accesses", inline_accesses);
  module.def("element_of", [](const runtime::Executable& executable, size_t parameter) {
    return std::string(ir::name_of(element_of(executable, parameter)));
  });
  module.def("has_atomics", [](const runtime::Executable& executable) {
    const check::KernelFacts facts(executable.function());
    return std::ranges::any_of(facts.accesses(),
                               [](const ir::Op* op) { return op->is(ir::ReadsGlobal) && op->is(ir::WritesGlobal); });
  });
  module.def("sanitize", sanitize);
  module.def("simulate", simulate);
  module.def("prove", prove);
  module.def("fill_with_poison", [](uint64_t address, uint64_t bytes) { check::fill_with_poison({address, bytes}); });
  module.def("is_untouched", [](uint64_t address, uint64_t bytes) {
    return check::UnwrittenMemory().is_untouched(cpu::Storage{address, bytes});
  });
  module.attr("POISON") = check::kPoison;
});

}  // namespace
}  // namespace tilec::python
