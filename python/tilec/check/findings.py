"""What the sanitizer reports."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

KINDS = {
    "out-of-bounds": "An access lies outside the storage that its pointer came from.",
    "outside-view": "An access lies inside the storage, but not in the view that was passed.",
    "index-overflow": "An address comes from arithmetic that wrapped at 32 bits.",
    "race": "Two programs make conflicting accesses with no release and acquire between them.",
    "uninitialized": "A value that was never set reaches a store, an address or a branch.",
    "false-hint": "A promise made to the compiler does not hold.",
    "bad-descriptor": "A tensor descriptor is misaligned, or passes its storage.",
    "division-by-zero": "An integer divided by zero reaches a store, an address or a branch.",
    "deadlock": "A loop waits for something that will never happen.",
    "assert": "A device assertion fails.",
    "misaligned": "The address of an atomic is not a multiple of its size.",
    "shared-race": "Two threads make conflicting accesses to shared memory with no barrier between them.",
    "barrier-divergence": "Only some of the threads that a barrier, a shuffle or a vote needs reach it.",
    "early-access": "A launch with launch_pdl touches memory before it has waited for the launch before it.",
    "bad-index": "A run-time index or slice leaves its tile.",
    "nan": "A NaN reaches a store. Only --nan looks for this.",
    "dropped-value": "A name is used after a run-time branch set it over None, which left it None.",
    "tuned-in-place": "Timing a tuned kernel changes its result, since it updates an argument that is not restored.",
    "config-mismatch": "Two configs of a tuned kernel give different results.",
    "wrong-device": "A launch takes tensors of the emulated GPU beside ones that it cannot reach.",
    "bad-ignore": "A `# tilec: ignore` comment is malformed, or names an unknown kind.",
    "data-dependent": "Whether an access stays in bounds depends on what memory holds, so there is no proof.",
    "undecided": "Neither a proof that an access stays in bounds nor a witness was found.",
}

ORIGINS = ("masked-lane", "empty-memory")
"""The two sources of `uninitialized`, each of which can be suppressed alone."""

VERDICTS = ("proven", "data-dependent", "undecided", "violated")
"""From best to worst."""


class Place(NamedTuple):
    """Lines and columns count from 1."""

    file: str
    line: int
    column: int
    end_line: int
    function: str
    excerpt: str
    """The source line, indented, with carets under it if the column is known."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class Note(NamedTuple):
    """Another place that has a part in a finding."""

    message: str
    place: Place


class Argument(NamedTuple):
    name: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements, as are the next two."""
    storage_offset: int
    storage_size: int


class Step(NamedTuple):
    """One value on the way to an address. Those that it is computed from follow it, one deeper."""

    depth: int
    line: int
    """0 for an argument."""
    expression: str
    value: str


@dataclass
class Finding:
    """One kind of fault at one site. The details are those of its first occurrence."""

    kind: str
    place: Place
    kernel: str
    """Empty for a fault in host code."""
    message: str
    program_id: tuple[int, ...] | None = None
    lane: tuple[int, ...] = ()
    count: int = 1
    calls: list[Place] = field(default_factory=list)
    """The jit calls that led to `place`, innermost first."""
    launch: Place | None = None
    argument: Argument | None = None
    offset: int | None = None
    """Of the address from the argument, in bytes."""
    distance: int | None = None
    """In bytes: positive past the end of the storage, negative before its start."""
    origin: str | None = None
    notes: list[Note] = field(default_factory=list)
    address: list[Step] = field(default_factory=list)

    @property
    def file(self) -> str:
        return self.place.file

    @property
    def line(self) -> int:
        return self.place.line

    def site(self) -> tuple[Any, ...]:
        return (self.kind, self.origin, *(place[:3] for place in (self.place, *self.calls)))

    def __str__(self) -> str:
        return "\n".join(filter(None, _lines(self)))


def _lines(finding: Finding) -> Iterator[str]:
    yield f"{finding.place}: error: {finding.kind}: {finding.message}"
    yield finding.place.excerpt

    where = f"kernel {finding.kernel}"
    if finding.program_id is not None:
        where += f", program {finding.program_id}" + (f", lane {list(finding.lane)}" if finding.lane else "")
    if finding.kernel:
        yield f"  in {where}" + (f"; the first of {finding.count} times" if finding.count > 1 else "")
    for call in finding.calls:
        yield f"  called from {call.function} ({call})"
    if finding.launch is not None:
        yield f"  launched at {finding.launch.file}:{finding.launch.line}"
    if (argument := finding.argument) is not None:
        yield (
            f"  {argument.name} has shape {argument.shape} and strides {argument.strides}, "
            f"and starts at element {argument.storage_offset} of a storage of {argument.storage_size}"
        )
    for note in finding.notes:
        yield f"  {note.place}: note: {note.message}"
        yield note.place.excerpt
    if finding.address:
        yield "  the address:"
    for step in finding.address:
        line = f"  (line {step.line})" if step.line not in (0, finding.line) else ""
        yield f"    {'  ' * step.depth}{step.expression} = {step.value}{line}"


class Access(NamedTuple):
    """The worst verdict of `--symbolic` on one load, store or atomic."""

    operation: str
    place: Place
    kernel: str
    verdict: str
