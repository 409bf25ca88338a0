"""What the sanitizer reports."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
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
        from tilec.check.text import finding_text

        return finding_text(self)


class Access(NamedTuple):
    """The worst verdict of `--symbolic` on one load, store or atomic."""

    operation: str
    place: Place
    kernel: str
    verdict: str


class Report:
    """One finding for each site, in the order in which they were met."""

    def __init__(self) -> None:
        self.launches = 0
        self._unchecked: dict[str, None] = {}
        self._findings: dict[tuple[Any, ...], Finding] = {}
        self._suppressed: set[tuple[Any, ...]] = set()
        self._accesses: dict[tuple[Any, ...], Access] = {}

    @property
    def findings(self) -> list[Finding]:
        return list(self._findings.values())

    @property
    def suppressed(self) -> int:
        """How many sites had a finding that was left out."""
        return len(self._suppressed)

    @property
    def accesses(self) -> list[Access]:
        return list(self._accesses.values())

    @property
    def unchecked(self) -> list[str]:
        """What the checks did not look at, each as a phrase."""
        return list(self._unchecked)

    def add_unchecked(self, phrase: str) -> None:
        self._unchecked[phrase] = None

    def add(self, finding: Finding, is_suppressed: bool = False) -> None:
        if is_suppressed:
            self._suppressed.add(finding.site())
        elif (first := self._findings.setdefault(finding.site(), finding)) is not finding:
            first.count += finding.count

    def add_access(self, access: Access) -> None:
        site = (access.operation, access.kernel, *access.place[:3])
        earlier = self._accesses.get(site, access)
        self._accesses[site] = max(earlier, access, key=lambda each: VERDICTS.index(each.verdict))

    def merge(self, other: Report) -> None:
        self.launches += other.launches
        self._suppressed |= other._suppressed
        self._unchecked |= other._unchecked
        for finding in other.findings:
            self.add(replace(finding))
        for access in other.accesses:
            self.add_access(access)

    def to_json(self) -> dict[str, Any]:
        from tilec.check.formats import to_json

        return to_json(self)

    def to_sarif(self) -> dict[str, Any]:
        from tilec.check.formats import to_sarif

        return to_sarif(self)

    def __str__(self) -> str:
        from tilec.check.text import report_text

        return report_text(self)


class CheckError(AssertionError):
    """The sanitizer has findings, which are in `report`."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
