"""Leaving findings out, by kind or by a comment."""

from __future__ import annotations

import contextlib
import linecache
import re
from collections.abc import Iterable, Iterator

from tilec.check.findings import KINDS, ORIGINS, Finding, Place

_MENTION = re.compile(r"#\s*tilec\s*:?\s*ignore([^#]*)", re.IGNORECASE)
_COMMENT = re.compile(r"#\s*tilec:\s*ignore\s*(?:\[([^\]#]+)\][^#]*|(?:--|\u2014)[^#]*|)")
"""A reason may follow the kinds, or a dash."""


def parse_kinds(lists: Iterable[str]) -> frozenset[str]:
    """Each string is a name, or several with commas between. Raises ValueError for one that is unknown."""
    if isinstance(lists, str):
        lists = [lists]
    names = frozenset(name.strip() for each in lists for name in each.split(",")) - {""}
    if unknown := names - {*KINDS, *ORIGINS}:
        raise ValueError(f"cannot suppress {min(unknown)!r}: the kinds are {', '.join([*KINDS, *ORIGINS])}")
    return names


def _kinds_in(comment: str) -> frozenset[str]:
    """Raises ValueError for a comment that is malformed."""
    match = _COMMENT.fullmatch(comment)
    kinds = match and (frozenset(KINDS) if match[1] is None else parse_kinds(match[1]))
    if not kinds:
        raise ValueError("write `# tilec: ignore` or `# tilec: ignore[KIND,KIND]`")
    return kinds


def _is_named(place: Place, names: set[str | None]) -> bool:
    later_lines = (linecache.getline(place.file, number) for number in range(place.line + 1, place.end_line + 1))
    for text in (place.excerpt.partition("\n")[0], *later_lines):
        with contextlib.suppress(ValueError):
            if (comment := _MENTION.search(text)) and names & _kinds_in(comment[0].rstrip()):
                return True
    return False


def places_of(finding: Finding) -> list[Place]:
    """A comment counts on any line that the finding shows: its own, a note's, a caller's or the launch's."""
    places = [finding.place, *finding.calls, *(note.place for note in finding.notes)]
    return places if finding.launch is None else [*places, finding.launch]


def is_suppressed(finding: Finding, kinds: frozenset[str]) -> bool:
    names = {finding.kind, finding.origin}
    return bool(names & kinds) or any(_is_named(place, names) for place in places_of(finding))


def malformed_comments(file: str, first_line: int, text: str) -> Iterator[Finding]:
    for number, line in enumerate(text.split("\n"), first_line) if "ignore" in text.lower() else ():
        try:
            if comment := _MENTION.search(line):
                _kinds_in(comment[0].rstrip())
        except ValueError as error:
            place = Place(file, number, line.index("#") + 1, number, "", f"    {line.strip()}")
            yield Finding("bad-ignore", place, "", f"this comment suppresses nothing: {error}")
