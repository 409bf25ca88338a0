"""The findings of a run."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

from tilec.check import formats
from tilec.check.findings import VERDICTS, Access, Finding

NO_LAUNCH = (
    "tilec check: error: no kernel was launched, so nothing was checked\n"
    "  help: the program may have skipped its work, or have run it in a process with an environment of its own"
)


def counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{count} {noun}{'' if count == 1 else plural}"


def _summary(report: Report) -> str:
    findings = counted(len(report.findings), "finding") if report.findings else "no findings"
    text = f"tilec check: {findings} in {counted(report.launches, 'launch', 'es')}"
    if report.suppressed:
        text += f", {report.suppressed} suppressed"
    if verdicts := Counter(access.verdict for access in report.accesses):
        text += "; accesses: " + ", ".join(f"{verdicts[name]} {name}" for name in VERDICTS if name in verdicts)
    return text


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
        return formats.to_json(self.launches, self.findings, self.suppressed, self.unchecked, self.accesses)

    def to_sarif(self) -> dict[str, Any]:
        return formats.to_sarif(self.findings)

    def __str__(self) -> str:
        last_lines = [*(f"tilec check: not checked: {phrase}" for phrase in self.unchecked), _summary(self)]
        return "\n\n".join([*map(str, self.findings), "\n".join(last_lines)])


class CheckError(AssertionError):
    """The sanitizer has findings, which are in `report`."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
