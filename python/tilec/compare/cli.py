"""The `tilec compare` command."""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from tilec.compare import report
from tilec.devices import get_device
from tilec.replay import session, workers

_SCRIPT = """\
\"\"\"Runs one launch under tilec and under Triton, and says how they differ. Run it with plain `python`.\"\"\"

import sys
from pathlib import Path

from tilec.compare.replaying import reproduce

sys.exit(reproduce(Path(__file__).parent, {device!r}))
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=["cuda", "sim"], help="default: cuda if there is a GPU, else sim")
    parser.add_argument("--arch", help="for the simulator, such as sm_80; default: sm_90")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the table to this file")
    parser.add_argument("--save", type=Path, default="tilec-compare", help="the folder for launches that differ")
    session.add_arguments(parser)


def _missing_package() -> str | None:
    code = (
        "import importlib.util as u; print(*(name for name in ('triton', 'torch', 'numpy') if not u.find_spec(name)))"
    )
    environment = workers.environment_without_tilec()
    names = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)
    return next(iter(names.stdout.split()), None)


def _save(launch: session.Recorded, parent: Path, device: str) -> Path:
    folder = parent / f"{launch.folder.parent.name}-{launch.folder.name}"
    shutil.copytree(launch.folder, folder, dirs_exist_ok=True)
    (folder / "reproduce.py").write_text(_SCRIPT.format(device=device))
    return folder / "reproduce.py"


def run(args: argparse.Namespace, run_program: Callable[[], None]) -> int:
    """1 if a result differs, and 2 if the program failed or nothing could be compared."""
    if (missing := _missing_package()) is not None:
        name = "Triton" if missing == "triton" else missing
        print(f"tilec compare: {name} is not installed\n  help: pip install {missing}", file=sys.stderr)
        return 2
    if args.json is not None:
        args.json.write_text("")  # A path that cannot be written must not cost the run.
    with session.recorded(args, run_program) as (launches, succeeded):
        device = args.device or ("cuda" if get_device() == "cuda" else "sim")
        table = report.Table([launch.kernel for launch in launches], has_times=device == "cuda")
        print(f"\n{table.heading()}", flush=True)
        folders = [launch.folder for launch in launches if launch.obstacle is None]
        answers = workers.each_answer("tilec.compare.replaying", {"device": device}, folders, args.jobs)
        rows = []
        for launch in launches:
            answer = next(answers) if launch.obstacle is None else {"failure": launch.obstacle}
            if "failure" in answer:
                answer = {"verdict": "not replayed", "note": answer["failure"]}
            names = {"kernel": launch.kernel, "specialisation": launch.folder.parent.name}
            rows.append({**names, "launches": launch.launches, **answer})
            print(table.row(rows[-1]), flush=True)
            if answer["verdict"] == "differs":
                rows[-1]["script"] = str(_save(launch, args.save, device))
                print(f"  to reproduce it: python {rows[-1]['script']}")
        list(answers)
    sums = report.totals(rows)
    print(table.ending(sums))
    if args.json is not None:
        args.json.write_text(
            json.dumps({"version": report.VERSION, "device": device, "kernels": rows, "totals": sums}, indent=1)
        )
    if "differs" in sums["verdicts"]:
        return 1
    if not succeeded or "agrees" not in sums["verdicts"]:
        print(f"tilec compare: {'no launch was compared' if succeeded else 'the program failed'}", file=sys.stderr)
        return 2
    return 0
