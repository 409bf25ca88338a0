"""Finding the line of the user's program that is running."""

from __future__ import annotations

import linecache
import sys
from types import FrameType
from typing import NamedTuple

from tilec.check.findings import Place

_PLUMBING = frozenset({"tilec", "torch", "contextlib"})


class Caller(NamedTuple):
    """Cheap to take, since most are never shown."""

    file: str
    line: int
    function: str

    def place(self) -> Place:
        text = linecache.getline(self.file, self.line)
        column = len(text) - len(text.lstrip()) + 1 if text.strip() else 1
        return Place(self.file, self.line, column, self.line, self.function, f"    {text.strip()}".rstrip())


def _is_plumbing(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _PLUMBING


def find_caller() -> Caller:
    """The innermost frame that is neither tilec's nor PyTorch's."""
    frame = sys._getframe(1)
    while frame.f_back is not None and _is_plumbing(frame):
        frame = frame.f_back
    return Caller(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
