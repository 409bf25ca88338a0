"""Carries reports from a process to the sessions of those that started it.

Each such session has a private folder, which the environment names. A process appends to a file of its own in each, as
soon as it has something to say, so nothing is lost however it ends.
"""

from __future__ import annotations

import contextlib
import json
import os
import pickle
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from tilec.check.report import Report

VARIABLE = "TILEC_CHECK_PARENT"
"""Holds a JSON list, outermost first, of each session's folder, process, and options."""

_inherited: list[Any] = json.loads(os.environ.get(VARIABLE, "[]"))
"""A program may clear its environment, and it still reports to these."""
_lock = threading.RLock()


def inherited_options() -> tuple[bool, bool, list[str]]:
    return _inherited[-1][2], _inherited[-1][3], _inherited[-1][4]


def _append(message: object) -> None:
    for folder, owner, *_ in _inherited:
        if owner != os.getpid():
            with contextlib.suppress(FileNotFoundError):  # This process has outlived that session.
                file = os.open(f"{folder}/{os.getpid()}", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
                os.write(file, pickle.dumps(message))
                os.close(file)


def send(report: Report) -> None:
    _append(report)


@contextlib.contextmanager
def in_progress(kernel: str) -> Iterator[None]:
    """Lets a session tell that a launch never ended."""
    _append((threading.get_ident(), kernel))
    try:
        yield
    finally:
        _append((threading.get_ident(), None))


class Mailbox:
    def __init__(self, take: Callable[[Report], None]) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="tilec-check-"))
        self._take = take
        self._read: dict[Path, int] = {}
        self._running: dict[tuple[Path, int], str | None] = {}

    def collect(self) -> bool:
        """Passes on the reports that have come since the last call, and says whether there was any news."""
        before = dict(self._read)
        for path in sorted(self.folder.iterdir()):
            with open(path, "rb") as file, contextlib.suppress(EOFError, pickle.UnpicklingError):
                file.seek(self._read.get(path, 0))
                while True:
                    message, self._read[path] = pickle.load(file), file.tell()
                    if isinstance(message, Report):
                        self._take(message)
                    else:
                        self._running[path, message[0]] = message[1]
        return self._read != before

    def close(self) -> None:
        self.collect()
        report = Report()
        for kernel in filter(None, self._running.values()):
            report.add_unchecked(f"a launch of {kernel} that had not ended")
        self._take(report)
        shutil.rmtree(self.folder, ignore_errors=True)


def _publish() -> None:
    if _inherited:
        os.environ[VARIABLE] = json.dumps(_inherited)
    else:
        os.environ.pop(VARIABLE, None)


@contextlib.contextmanager
def opened(take: Callable[[Report], None], *, symbolic: bool, nan: bool, suppress: Iterable[str]) -> Iterator[Mailbox]:
    """Processes that start meanwhile are checked with these options, and `take` has all their reports by the end."""
    mailbox, owner = Mailbox(take), os.getpid()
    entry = [str(mailbox.folder), owner, symbolic, nan, sorted(suppress)]
    with _lock:
        _inherited.append(entry)
        _publish()
    try:
        yield mailbox
    finally:
        if os.getpid() == owner:  # A child of `os.fork` may unwind through here too.
            with _lock:
                _inherited.remove(entry)
                _publish()
            mailbox.close()
