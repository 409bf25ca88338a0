"""Findings as text for a terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from tilec.check.findings import VERDICTS, Finding, Report

NO_LAUNCH = (
    "tilec check: error: no kernel was launched, so nothing was checked\n"
    "  help: the program may have skipped its work, or have run it in a process with an environment of its own"
)


def counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{count} {noun}{'' if count == 1 else plural}"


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


def finding_text(finding: Finding) -> str:
    return "\n".join(filter(None, _lines(finding)))


def summary(report: Report) -> str:
    findings = counted(len(report.findings), "finding") if report.findings else "no findings"
    text = f"tilec check: {findings} in {counted(report.launches, 'launch', 'es')}"
    if report.suppressed:
        text += f", {report.suppressed} suppressed"
    if verdicts := Counter(access.verdict for access in report.accesses):
        text += "; accesses: " + ", ".join(f"{verdicts[name]} {name}" for name in VERDICTS if name in verdicts)
    return text


def report_text(report: Report) -> str:
    last_lines = [*(f"tilec check: not checked: {phrase}" for phrase in report.unchecked), summary(report)]
    return "\n\n".join([*map(finding_text, report.findings), "\n".join(last_lines)])
