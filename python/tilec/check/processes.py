"""Checks the processes that a checked program starts, such as pytest-xdist workers and `torchrun` ranks.

Each appends the report of every launch to a file of its own in a private folder, so nothing is lost if it is killed.
"""

from __future__ import annotations

import json
import os
import pickle
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tilec.check.findings import Report
from tilec.check.session import Session

VARIABLE = "TILEC_CHECK_PARENT"

_until_exit = ExitStack()


class _SharedSession(Session):
    def __init__(self, folder: str, owner: int, symbolic: bool, suppress: Iterable[str]) -> None:
        super().__init__(symbolic=symbolic, suppress=suppress)
        self._folder = folder
        self._owner = owner

    def record(self, report: Report) -> None:
        if os.getpid() == self._owner:
            return super().record(report)
        try:
            with open(Path(self._folder, str(os.getpid())), "ab") as file:
                file.write(pickle.dumps(report))
        except FileNotFoundError:
            pass  # This process has outlived the command.


def _reports_in(path: Path) -> Iterator[Report]:
    with open(path, "rb") as file:
        try:
            while True:
                yield pickle.load(file)
        except (EOFError, pickle.UnpicklingError):
            return


@contextmanager
def checking_all_processes(report: Report, *, symbolic: bool, suppress: Iterable[str]) -> Iterator[None]:
    """On leaving, adds to `report` what this process and its descendants have found."""
    folder, owner = tempfile.mkdtemp(prefix="tilec-check-"), os.getpid()
    session = _SharedSession(folder, owner, symbolic, suppress)
    os.environ[VARIABLE] = json.dumps([folder, owner, symbolic, sorted(session.suppress)])
    try:
        with session.active():
            yield
    finally:
        if os.getpid() == owner:  # A child of `os.fork` may unwind through here too.
            os.environ.pop(VARIABLE, None)
            report.merge(session.report)
            for path in sorted(Path(folder).iterdir()):
                for each in _reports_in(path):
                    report.merge(each)
            shutil.rmtree(folder, ignore_errors=True)


def join_parent() -> None:
    """Called when tilec is imported in a process that `tilec check` has started."""
    _until_exit.enter_context(_SharedSession(*json.loads(os.environ[VARIABLE])).active())
