"""The source text of Python functions, without the cost of importing `inspect`."""

from __future__ import annotations

import os
from types import FunctionType

_files: dict[str, tuple[tuple[int, int], list[str], object]] = {}


def _split(text: str) -> list[str]:
    # Not splitlines(), which also breaks at form feeds and other characters that Python's own parser does not.
    return [line + "\n" for line in text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")]


def _read(path: str) -> list[str]:
    with open(path, "rb") as file:
        data = file.read()
    if any(line.lstrip().startswith(b"#") and b"coding" in line for line in data.split(b"\n", 2)[:2]):
        from importlib.util import decode_source

        return _split(decode_source(data))
    return _split(data.decode("utf-8-sig", "replace"))


def lines_of_file(function: FunctionType) -> list[str]:
    """The lines of the file or notebook cell that defines `function`, as they are now. Empty if there are none.

    A decorator must call this at once: generated modules are often deleted or rewritten before their first launch.
    """
    path = function.__code__.co_filename
    try:
        status = os.stat(path)
        stamp = (status.st_mtime_ns, status.st_size)
        # A file can be rewritten within one tick of its clock, so only the module being run is trusted to be the same.
        known = _files.get(path)
        if known is None or known[0] != stamp or known[2] is not function.__globals__.get("__spec__", known):
            known = _files[path] = (stamp, _read(path), function.__globals__.get("__spec__"))
        return known[1]
    except (OSError, ValueError):
        import linecache

        return _split("".join(lines)) if (lines := linecache.getlines(path, function.__globals__)) else []


def definition_block(lines: list[str], first_line: int) -> list[str]:
    """The lines of the function that starts at `first_line`, decorators included."""
    import inspect

    return list(inspect.getblock(lines[first_line - 1 :]))


def line_after(function: FunctionType, lines: list[str]) -> int:
    """How many of the file's lines are sure to hold all of `function`: those before the next definition beside it."""
    first = function.__code__.co_firstlineno
    last = max([first, *(line for _, _, line in function.__code__.co_lines() if line)])
    header = lines[first - 1] if first <= len(lines) else ""
    indent = header[: len(header) - len(header.lstrip())]
    body = next((at + 1 for at in range(first - 1, len(lines)) if lines[at].startswith(indent + "def")), len(lines))
    for end in range(max(last, body), len(lines)):
        # Code that Python has dropped, such as a string at the end, may hold what only looks like a definition.
        if lines[end].startswith((indent + "@", indent + "def ")):
            text = "".join(lines[first - 1 : end])
            if text.count('"""') % 2 == 0 and text.count("'''") % 2 == 0 and text.count("(") <= text.count(")"):
                return end
    return len(lines)
