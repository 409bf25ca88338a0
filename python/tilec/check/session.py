"""Takes over launches, checks them, and collects the findings."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tilec._core import check as core
from tilec.check import smt
from tilec.check.callers import find_caller
from tilec.check.findings import Access, Finding, Note, Place, Report, Step
from tilec.check.fresh_memory import tracking_allocations
from tilec.check.staging import StagedLaunch
from tilec.check.suppression import is_suppressed, parse_kinds
from tilec.errors import ExecutionError
from tilec.runtime.intercept import Launch, set_interceptor

_NOWHERE = Place("<unknown>", 0, 0, 0, "", "")


def _places(rows: list[Any]) -> list[Place]:
    return [Place(*row) for row in rows] or [_NOWHERE]


def _finding(fields: dict[str, Any], kernel: str, staged: StagedLaunch) -> Finding:
    place, *calls = _places(fields["places"])
    notes = []
    if "related" in fields:
        message, rows = fields["related"]
        notes.append(Note(message, _places(rows)[0]))
    tensor = staged.argument(fields["parameter"])
    if fields["origin"] == "empty-memory" and tensor is not None and tensor.allocation is not None:
        notes.append(Note("it was allocated here", tensor.allocation.caller.place()))
    return Finding(
        kind=fields["kind"],
        place=place,
        kernel=kernel,
        message=fields["message"],
        program_id=tuple(fields["program_id"]),
        lane=tuple(fields["lane"]),
        count=fields["count"],
        calls=calls,
        launch=find_caller().place(),
        argument=tensor.describe() if tensor is not None else None,
        offset=fields["offset"],
        distance=fields["distance"],
        origin=fields["origin"] or None,
        notes=notes,
        address=[Step(*row) for row in fields["trace"]],
    )


def _unproven_message(operation: str, verdict: str) -> str:
    if verdict == "data-dependent":
        return f"whether this {operation} stays in bounds depends on what memory holds; check it without --symbolic"
    advice = "check it without --symbolic" + ("" if smt.is_available() else ", or try `pip install z3-solver`")
    return f"this {operation} was neither proven to stay in bounds nor shown not to; {advice}"


class Session:
    """An interceptor that adds to `report`."""

    def __init__(self, *, symbolic: bool = False, suppress: Iterable[str] = ()) -> None:
        self.report = Report()
        self.symbolic = symbolic
        self.suppress = parse_kinds(suppress)
        self._tracks_allocations = not symbolic and not self.suppress & {"uninitialized", "empty-memory"}
        self._lock = threading.Lock()
        self._thread = threading.local()

    @contextmanager
    def active(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._tracks_allocations:
                stack.enter_context(tracking_allocations())
            stack.callback(set_interceptor, set_interceptor(self))
            yield

    @contextmanager
    def trial(self) -> Iterator[None]:
        outer = getattr(self._thread, "in_trial", False)
        self._thread.in_trial = True
        try:
            yield
        finally:
            self._thread.in_trial = outer

    def __call__(self, launch: Launch) -> None:
        report = Report()
        report.launches = 1
        try:
            (self._prove if self.symbolic else self._sanitize)(launch, report)
        finally:
            self.record(report)

    def refused_descriptor(self, message: str) -> None:
        """Called when a TensorDescriptor that is made on the host is about to raise."""
        report, place = Report(), find_caller().place()
        self._add(report, Finding("bad-descriptor", place, "", message))
        self.record(report)

    def record(self, report: Report) -> None:
        """Takes the report of one launch."""
        with self._lock:
            self.report.merge(report)

    def _add(self, report: Report, finding: Finding) -> None:
        report.add(finding, is_suppressed(finding, self.suppress))

    def _sanitize(self, launch: Launch, report: Report) -> None:
        in_trial = getattr(self._thread, "in_trial", False)
        if launch.kernel.is_thread_level:
            return self._simulate(launch, report, in_trial)
        options = core.Options(
            undo_writes=in_trial,
            index_overflow="index-overflow" not in self.suppress,
            races="race" not in self.suppress,
            masked_lanes=not self.suppress & {"uninitialized", "masked-lane"},
            division_by_zero="division-by-zero" not in self.suppress,
        )
        staged = StagedLaunch(launch, needs_data=True, tracks_allocations=self._tracks_allocations)
        found: list[dict[str, Any]] = []
        try:
            core.sanitize(launch.kernel, staged, options, found)
        finally:
            for fields in found:
                self._add(report, _finding(fields, launch.name, staged))
        if not in_trial:
            staged.write_back()

    def _simulate(self, launch: Launch, report: Report, in_trial: bool) -> None:
        staged = StagedLaunch(launch, needs_data=True)
        found: list[dict[str, Any]] = []
        is_finished = core.simulate(launch.kernel, staged, in_trial, found)
        findings = [_finding(fields, launch.name, staged) for fields in found]
        for finding in findings:
            self._add(report, finding)
        if not is_finished and is_suppressed(findings[-1], self.suppress):
            raise ExecutionError(f"{findings[-1]}\n  note: it is suppressed, but a simt kernel cannot go on")
        if not in_trial:
            staged.write_back()

    def _prove(self, launch: Launch, report: Report) -> None:
        if launch.kernel.is_thread_level:
            place = find_caller().place()
            message = f"{launch.name} is a simt kernel, which is never proven; check it without --symbolic"
            return self._add(report, Finding("undecided", place, launch.name, message))
        staged = StagedLaunch(launch, needs_data=False)
        for operation, rows, verdict, witness in core.prove(launch.kernel, staged, smt.solve):
            place, *calls = _places(rows)
            report.add_access(Access(operation, place, launch.name, verdict))
            if witness is not None:
                self._add(report, _finding(witness, launch.name, staged))
            elif verdict != "proven":
                message = _unproven_message(operation, verdict)
                self._add(
                    report, Finding(verdict, place, launch.name, message, calls=calls, launch=find_caller().place())
                )
