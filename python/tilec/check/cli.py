"""`tilec check`."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Callable

from tilec.check.findings import Report
from tilec.check.processes import checking_all_processes
from tilec.check.suppression import parse_kinds


def _kinds(text: str) -> str:
    try:
        parse_kinds(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def output_path(text: str) -> str:
    """Refuses a bad path before the program has run. The result is absolute, since the program may change folder."""
    path = os.path.abspath(text)
    if os.path.isdir(path) or not os.access(path if os.path.exists(path) else os.path.dirname(path), os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write {text}")
    return path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--symbolic", action="store_true", help="prove bounds and overflow for all programs, without running kernels")
    add("--json", metavar="FILE", type=output_path, help="write the report as JSON")
    add("--sarif", metavar="FILE", type=output_path, help="write the report as SARIF, for code scanning")
    add("--suppress", metavar="KINDS", type=_kinds, action="append", default=[], help="such as race,masked-lane")


def _publish(report: Report, args: argparse.Namespace) -> None:
    for path, to_document in ((args.json, report.to_json), (args.sarif, report.to_sarif)):
        if path is not None:
            with open(path, "w", encoding="utf-8") as file:
                json.dump(to_document(), file, indent=1)
                file.write("\n")
    sys.stdout.flush()
    print(report, file=sys.stderr)


def run(args: argparse.Namespace, run_program: Callable[[], None]) -> int:
    """1 on a finding, and otherwise the program's own status."""
    report, owner = Report(), os.getpid()
    try:
        with checking_all_processes(report, symbolic=args.symbolic, suppress=args.suppress):
            run_program()
    except SystemExit as request:
        if request.code not in (None, 0):
            raise
    finally:
        if os.getpid() == owner:
            _publish(report, args)
    return 1 if report.findings else 0
