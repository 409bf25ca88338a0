"""`tilec profile`."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from pathlib import Path

from tilec.check.cli import output_path
from tilec.profile import page, table
from tilec.profile.session import Profiler


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--html", metavar="FILE", type=output_path, help="write one self-contained page")
    parser.add_argument("--json", metavar="FILE", type=output_path, help="write the page's data")
    parser.add_argument("--arch", help="such as sm_80; default: the GPU's own, or sm_90 without one")


def run(args: argparse.Namespace, run_program: Callable[[], None]) -> int:
    profiler = Profiler(sanitizes=bool(args.html or args.json))
    try:
        with profiler.active():
            run_program()
    finally:
        profile = profiler.to_json()
        if args.json:
            Path(args.json).write_text(json.dumps(profile) + "\n", encoding="utf-8")
        if args.html:
            Path(args.html).write_text(page.to_html(profile), encoding="utf-8")
        print(table.to_text(profile))
    return 0
