"""`tilec check`."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Callable

from tilec.check import mailbox, supervisor
from tilec.check.report import NO_LAUNCH, Report
from tilec.check.session import join_parent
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
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--symbolic", action="store_true", help="prove bounds and overflow for all programs, without running kernels")
    mode("--nan", action="store_true", help="say where each NaN that reaches a store was first made")
    add("--json", metavar="FILE", type=output_path, help="write the report as JSON")
    add("--sarif", metavar="FILE", type=output_path, help="write the report as SARIF, for code scanning")
    add("--suppress", metavar="KINDS", type=_kinds, action="append", default=[], help="such as race,masked-lane")
    add("--arch", help="whose shared memory kernels must fit, such as sm_80; default: the GPU's own, or sm_90")


def _publish(report: Report, args: argparse.Namespace) -> None:
    for path, to_document in ((args.json, report.to_json), (args.sarif, report.to_sarif)):
        if path is not None:
            with open(path, "w", encoding="utf-8") as file:
                json.dump(to_document(), file, indent=1)
                file.write("\n")
    sys.stdout.flush()
    print(report, file=sys.stderr)


def run(args: argparse.Namespace, run_program: Callable[[], None]) -> int:
    """The program runs in a child, which returns from here to end as Python ends, while this process reports."""
    report = Report()
    with mailbox.opened(report.merge, symbolic=args.symbolic, nan=args.nan, suppress=parse_kinds(args.suppress)) as box:
        if (child := supervisor.fork()) == 0:
            join_parent()
            run_program()
            return 0
        status = supervisor.wait_for(child)
        for command in supervisor.wait_for_orphans(box.collect, supervisor.PATIENCE_S if status >= 0 else 0.5):
            report.add_unchecked(f"what a process that is still running does from now on: {command}")
    _publish(report, args)
    if status == 0 and not report.launches and not report.findings:
        print(NO_LAUNCH, file=sys.stderr)
        return 1
    return 128 - status if status < 0 else status or int(bool(report.findings))
