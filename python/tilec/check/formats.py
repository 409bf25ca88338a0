"""Reports for programs: tilec's own JSON, and SARIF for code scanning."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import tilec
from tilec.check.findings import KINDS, VERDICTS, Access, Finding, Place

JSON_VERSION = 1


def _position(place: Place) -> dict[str, Any]:
    return {"file": place.file, "line": place.line, "column": place.column}


def _finding_json(finding: Finding) -> dict[str, Any]:
    return {
        "kind": finding.kind,
        **_position(finding.place),
        "kernel": finding.kernel,
        "program_id": finding.program_id and list(finding.program_id),
        "message": finding.message,
        "lane": list(finding.lane),
        "count": finding.count,
        "function": finding.place.function,
        "source": finding.place.excerpt.partition("\n")[0].strip(),
        "calls": [{**_position(call), "function": call.function} for call in finding.calls],
        "launch": finding.launch and _position(finding.launch),
        "argument": finding.argument and finding.argument._asdict(),
        "offset": finding.offset,
        "distance": finding.distance,
        "origin": finding.origin,
        "notes": [{**_position(note.place), "message": note.message} for note in finding.notes],
        "address": [step._asdict() for step in finding.address],
    }


def to_json(
    launches: int, findings: list[Finding], suppressed: int, unchecked: list[str], accesses: list[Access]
) -> dict[str, Any]:
    return {
        "version": JSON_VERSION,
        "launches": launches,
        "findings": [_finding_json(finding) for finding in findings],
        "suppressed": suppressed,
        "unchecked": unchecked,
        "accesses": [
            {"operation": each.operation, **_position(each.place), "kernel": each.kernel, "verdict": each.verdict}
            for each in accesses
        ],
    }


def _uri(file: str) -> str:
    """Code scanning wants paths from the root of the repository, which is where CI runs."""
    path = Path(os.path.abspath(file))
    return quote(os.fsencode(path.relative_to(Path.cwd()))) if path.is_relative_to(Path.cwd()) else path.as_uri()


def _location(place: Place, message: str | None = None) -> dict[str, Any]:
    region = {"startLine": max(place.line, 1), "startColumn": max(place.column, 1)}
    location: dict[str, Any] = {"physicalLocation": {"artifactLocation": {"uri": _uri(place.file)}, "region": region}}
    return location if message is None else {**location, "message": {"text": message}}


def _result(finding: Finding) -> dict[str, Any]:
    related = [_location(note.place, note.message) for note in finding.notes]
    related += [_location(call, f"called from {call.function}") for call in finding.calls]
    if finding.launch is not None:
        related.append(_location(finding.launch, "launched here"))
    program = "" if finding.program_id is None else f", program {finding.program_id}"
    return {
        "ruleId": finding.kind,
        "ruleIndex": list(KINDS).index(finding.kind),
        "level": "warning" if finding.kind in VERDICTS else "error",
        "message": {"text": finding.message + (f" (kernel {finding.kernel}{program})" if finding.kernel else "")},
        "locations": [_location(finding.place)],
        "relatedLocations": [{"id": number, **location} for number, location in enumerate(related)],
        "occurrenceCount": finding.count,
    }


def to_sarif(findings: list[Finding]) -> dict[str, Any]:
    rules = [{"id": kind, "shortDescription": {"text": text}} for kind, text in KINDS.items()]
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [
            {
                "tool": {"driver": {"name": "tilec", "version": tilec.__version__, "rules": rules}},
                "columnKind": "unicodeCodePoints",
                "results": [_result(finding) for finding in findings],
            }
        ],
    }
