"""Each script under cases/ has a fault on the lines marked `# expect: KIND`, which `--fixed` repairs, or has none."""

import re
import runpy
import sys
from pathlib import Path

import pytest

import tilec

pytest.importorskip("torch")

CASES = sorted((Path(__file__).parent / "cases").glob("*.py"))


def marks_of(case):
    lines = enumerate(case.read_text().splitlines(), 1)
    return {(mark[1], number) for number, line in lines if (mark := re.search(r"# expect: ([\w-]+)", line))}


def findings_of(case, monkeypatch, *flags):
    monkeypatch.setattr(sys, "argv", [str(case), *flags])
    with tilec.check(raises=False) as report:
        runpy.run_path(str(case), run_name="__main__")
    return {(finding.kind, finding.line) for finding in report.findings}


@pytest.mark.parametrize("case", [case for case in CASES if marks_of(case)], ids=lambda case: case.stem)
def test_the_cause_is_reported_and_nothing_else(case, monkeypatch):
    found = findings_of(case, monkeypatch)
    assert found
    assert found <= marks_of(case)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_correct_code_has_no_finding_and_passes_its_own_assertions(case, monkeypatch):
    assert not findings_of(case, monkeypatch, "--fixed")
