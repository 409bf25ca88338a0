"""Takes over launches, checks them, and collects the findings."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tilec._core import check as core
from tilec._core import profile
from tilec.check import mailbox, smt
from tilec.check.callers import Caller, find_caller
from tilec.check.findings import Access, Finding, Note, Place, Step
from tilec.check.fresh_memory import tracking_allocations
from tilec.check.report import Report
from tilec.check.staging import StagedLaunch
from tilec.check.suppression import is_suppressed, malformed_comments, parse_kinds, places_of
from tilec.check.trials import Trial
from tilec.errors import ExecutionError, OutOfResources
from tilec.kernels import intercept
from tilec.kernels.intercept import Launch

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


_NOT_SYMBOLIC = (
    "races, uninitialized values, hints, descriptors, divisions, assertions and tuned configs, "
    "since --symbolic runs no kernel"
)


def record(report: Report) -> None:
    """Gives a report to every session that is active, in this process and in those above it."""
    for each in intercept.interceptors():
        if isinstance(each, Session):
            each.take(report)
    mailbox.send(report)


class Session:
    """An interceptor that adds to `report`, also what the sessions inside it and child processes find."""

    def __init__(self, *, symbolic: bool = False, nan: bool = False, suppress: Iterable[str] = ()) -> None:
        if symbolic and nan:
            raise ValueError("finding NaNs needs the kernels to run, which a symbolic check never does")
        self.report = Report()
        self.symbolic = symbolic
        self.nan = nan
        self.suppress = parse_kinds(suppress)
        self._tracks_allocations = not symbolic and not self.suppress & {"uninitialized", "empty-memory"}
        self._lock = threading.Lock()
        self._thread = threading.local()
        self._seen: weakref.WeakSet[object] = weakref.WeakSet()

    @contextmanager
    def active(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._tracks_allocations:
                stack.enter_context(tracking_allocations())
            stack.enter_context(intercept.intercepting(self))
            yield

    @contextmanager
    def active_in_children(self) -> Iterator[None]:
        """As `active`, and the processes that start meanwhile report here too."""
        with self.active(), mailbox.opened(self.take, symbolic=self.symbolic, nan=self.nan, suppress=self.suppress):
            yield

    def take(self, report: Report) -> None:
        with self._lock:
            self.report.merge(report)

    def try_configs(self, trials: intercept.Trials) -> int:
        report, trial, outer = Report(), Trial(), getattr(self._thread, "trial", None)
        caller, code = find_caller().place(), trials.tuner.base_fn.__code__
        definition = Caller(code.co_filename, code.co_firstlineno, code.co_name).place()

        def add(kind: str, message: str) -> None:
            self._add(report, Finding(kind, definition, trial.kernel, message, launch=caller))

        self._thread.trial = trial
        try:
            return trial.run(trials, add)
        finally:
            self._thread.trial = outer
            record(report)

    def __call__(self, launch: Launch) -> None:
        report = Report()
        report.launches = 1
        try:
            with mailbox.in_progress(launch.name):
                self._read_source(launch, report)
                self._prove(launch, report) if self.symbolic else self._run(launch, report)
        except OutOfResources:
            report.launches = 0
            raise
        finally:
            record(report)

    def note_host_fault(self, kind: str, message: str) -> None:
        report, place = Report(), find_caller().place()
        self._add(report, Finding(kind, place, "", message))
        record(report)

    def _add(self, report: Report, finding: Finding) -> None:
        for place in places_of(finding):
            for comment in malformed_comments(place.file, place.line, place.excerpt):
                report.add(comment)
        report.add(finding, is_suppressed(finding, self.suppress))

    def _read_source(self, launch: Launch, report: Report) -> None:
        """Adds what the kernel's text shows, whatever its arguments."""
        if launch.compiled in self._seen:
            return
        self._seen.add(launch.compiled)
        for file, first_line, text in profile.sources(launch.kernel):
            for comment in malformed_comments(file, first_line, text):
                report.add(comment)
        if self.symbolic:
            report.add_unchecked(_NOT_SYMBOLIC)
        elif launch.kernel.is_thread_level:
            report.add_unchecked(f"views, index overflow and unwritten global memory in the simt kernel {launch.name}")
        if self.symbolic or not launch.kernel.is_thread_level:
            what = "the accesses" if self.symbolic else "races and unwritten memory in the accesses"
            for rows in core.inline_accesses(launch.kernel):
                report.add_unchecked(f"{what} of the inline PTX at {_places(rows)[0]}")

    def _run(self, launch: Launch, report: Report) -> None:
        if (trial := getattr(self._thread, "trial", None)) is not None:
            trial.before(launch)
        if launch.kernel.is_thread_level:
            self._simulate(launch, report)
        else:
            self._sanitize(launch, report, core.Undo.NONE if trial is None else core.Undo.OUTSIDE_ARGUMENTS)
        if trial is not None:
            trial.after()

    def _sanitize(self, launch: Launch, report: Report, undo: core.Undo) -> None:
        options = core.Options(
            undo=undo,
            index_overflow="index-overflow" not in self.suppress,
            races="race" not in self.suppress,
            masked_lanes=not self.suppress & {"uninitialized", "masked-lane"},
            division_by_zero="division-by-zero" not in self.suppress,
            nans=self.nan,
        )
        staged = StagedLaunch(launch, needs_data=True, tracks_allocations=self._tracks_allocations)
        found: list[dict[str, Any]] = []
        try:
            core.sanitize(launch.kernel, staged, options, found)
        finally:
            for fields in found:
                self._add(report, _finding(fields, launch.name, staged))
        staged.write_back()

    def _simulate(self, launch: Launch, report: Report) -> None:
        staged = StagedLaunch(launch, needs_data=True)
        found: list[dict[str, Any]] = []
        is_finished = core.simulate(launch.kernel, staged, found)
        findings = [_finding(fields, launch.name, staged) for fields in found]
        for finding in findings:
            self._add(report, finding)
        if not is_finished and is_suppressed(findings[-1], self.suppress):
            raise ExecutionError(f"{findings[-1]}\n  note: it is suppressed, but a simt kernel cannot go on")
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


_until_exit = ExitStack()


def join_parent() -> None:
    """Checks this process from now on, for the session above it."""
    symbolic, nan, suppress = mailbox.inherited_options()
    _until_exit.enter_context(Session(symbolic=symbolic, nan=nan, suppress=suppress).active())
