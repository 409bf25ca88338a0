"""Adds the lines and branches of kernels to what coverage.py is measuring."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tilec._core import coverage as core
from tilec._core import cuda, launch

if TYPE_CHECKING:
    from tilec._core.runtime import Executable

Event = tuple[int, int, bool]
"""A statement's line and byte offset, and whether its body was skipped. If not, it was reached."""


def _branch_arcs(statement: Any, exits: set[int], events: set[Event]) -> Iterator[int]:
    """Which of the lines that an `if` or a loop may lead to it has led to. Leaving the function is negative."""
    import ast

    first = statement.body[0]
    if first.lineno in exits:
        into_body = {first.lineno}
    elif isinstance(first, (ast.Return, ast.Break, ast.Continue)) and len(exits) > 1:
        # The body is on the statement's own line, so that line leads to wherever the body jumps.
        into_body = {max(exits) if isinstance(first, ast.Break) else min(exits)}
    else:
        into_body = set()
    if (first.lineno, first.col_offset, False) in events:
        yield from into_body
    if (statement.lineno, statement.col_offset, True) in events:
        yield from exits - into_body


def _arcs(coverage: Any, path: str, events: set[Event]) -> set[tuple[int, int]]:
    """coverage.py counts a line if any arc names it, and looks closer only at the lines that branch."""
    import ast

    from coverage.python import PythonFileReporter

    arcs = {(-1, line) for line, _, _ in events}
    reporter = PythonFileReporter(path, coverage)
    exits = defaultdict(set)
    for start, end in reporter.arcs():
        exits[start].add(end)
    for node in ast.walk(ast.parse(reporter.source())):
        if isinstance(node, (ast.If, ast.For, ast.While)) and (node.lineno, node.col_offset, False) in events:
            arcs.update((node.lineno, end) for end in _branch_arcs(node, exits[node.lineno], events))
    return arcs


class Recorder:
    """The kernels that were compiled while one `coverage.Coverage` was running."""

    def __init__(self, coverage: Any) -> None:
        self._coverage = coverage
        self._executables: list[Executable] = []
        self._lock = threading.RLock()
        self._get_data = coverage.get_data
        for name, action in (("get_data", self._flush), ("switch_context", self._flush), ("stop", self._stop)):
            setattr(coverage, name, self._after(action, getattr(coverage, name)))

    @staticmethod
    def _after(action: Callable[[], None], method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(*args: Any, **kwargs: Any) -> Any:
            action()
            return method(*args, **kwargs)

        return call

    def add(self, executable: Executable) -> None:
        with self._lock:
            self._executables.append(executable)

    def _stop(self) -> None:
        with self._lock:
            self._flush()
            self._executables.clear()
        launch.invalidate_all()

    def _take_events(self) -> dict[str, set[Event]]:
        if any(executable.device == "cuda" for executable in self._executables):
            cuda.synchronize()
        events = defaultdict(set)
        for executable in self._executables:
            for path, line, offset, is_skip in core.take_events(executable):
                events[path].add((line, offset, is_skip))
        return events

    def _flush(self) -> None:
        with self._lock:
            events = self._take_events()
            if not events:
                return
            # The host code beside a kernel has run too, so this leaves out just the files that the settings do.
            data = self._get_data()
            measured = {os.path.realpath(name): name for name in data.measured_files()}
            for path, happened in events.items():
                if (name := measured.get(os.path.realpath(path))) is None:
                    continue
                if self._coverage.get_option("run:branch"):
                    data.add_arcs({name: _arcs(self._coverage, path, happened)})
                else:
                    data.add_lines({name: {line for line, _, _ in happened}})


def current_recorder() -> Recorder | None:
    """None unless coverage.py is measuring. A kernel that is compiled now should then be marked, and added to it."""
    coverage_class = getattr(sys.modules.get("coverage"), "Coverage", None)
    if coverage_class is None:
        return None
    if not hasattr(coverage_class.start, "_tilec_recompiles"):
        # Kernels that were compiled before measuring starts have no probes.
        coverage_class.start = Recorder._after(launch.invalidate_all, coverage_class.start)
        coverage_class.start._tilec_recompiles = True
    if (coverage := coverage_class.current()) is None:
        return None
    if "_tilec_recorder" not in vars(coverage):
        coverage._tilec_recorder = Recorder(coverage)
    recorder: Recorder = coverage._tilec_recorder
    return recorder
