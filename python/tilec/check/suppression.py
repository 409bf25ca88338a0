"""Leaving findings out, by kind or by a comment."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterable

from tilec.check.findings import KINDS, ORIGINS, Finding, Place

_COMMENT = re.compile(r"#\s*tilec:\s*ignore(?![\w-])\s*(?:\[([^\]]*)\])?")


def parse_kinds(lists: Iterable[str]) -> frozenset[str]:
    """Each string is a name, or several with commas between. Raises ValueError for one that is unknown."""
    if isinstance(lists, str):
        lists = [lists]
    names = frozenset(name.strip() for each in lists for name in each.split(",")) - {""}
    if unknown := names - {*KINDS, *ORIGINS}:
        raise ValueError(f"cannot suppress {min(unknown)!r}: the kinds are {', '.join([*KINDS, *ORIGINS])}")
    return names


def _has_comment(place: Place, names: set[str | None]) -> bool:
    later_lines = (linecache.getline(place.file, number) for number in range(place.line + 1, place.end_line + 1))
    for text in (place.excerpt, *later_lines):
        comment = _COMMENT.search(text)
        if comment and (comment[1] is None or names & {name.strip() for name in comment[1].split(",")}):
            return True
    return False


def is_suppressed(finding: Finding, kinds: frozenset[str]) -> bool:
    """A comment counts on any line that the finding shows: its own, a note's, a caller's or the launch's."""
    names = {finding.kind, finding.origin}
    places = [finding.place, *finding.calls, *(note.place for note in finding.notes), finding.launch]
    return bool(names & kinds) or any(place is not None and _has_comment(place, names) for place in places)
