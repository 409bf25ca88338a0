"""The `tilec tune` command."""

from __future__ import annotations

import argparse
import json
import math
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from tilec.devices import get_device
from tilec.kernels import winners
from tilec.replay import session, workers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    default = winners.path_in_use() or winners.DEFAULT_PATH
    parser.add_argument("--output", default=default, metavar="FILE", help="the file of winners to add to (%(default)s)")
    parser.add_argument("--budget", type=float, default=math.inf, metavar="SECONDS", help="when to stop searching")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write each kernel's times to this file")
    session.add_arguments(parser)


def _outcome(answer: dict[str, Any]) -> str:
    if "before_us" not in answer:
        return f"left alone: {answer.get('note') or answer['failure']}"
    if (winner := answer.get("winner")) is None:
        return f"{answer['before_us']:.1f} µs, and nothing is clearly faster"
    choices = ", ".join(
        f"{name}={winner[name]}" for name in ("num_warps", "num_stages", "maxnreg", "disable") if winner[name]
    )
    return f"{answer['before_us']:.1f} to {answer['after_us']:.1f} µs, with {choices}"


def _place_of(winner: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(winner[name] for name in ("gpu", "code", "programs", "bytes"))


def run(args: argparse.Namespace, run_program: Callable[[], None]) -> int:
    if get_device() != "cuda":
        print("tilec tune: timing kernels needs a GPU", file=sys.stderr)
        return 2
    output = os.path.abspath(args.output)
    known = {_place_of(each): each for each in (winners.read(output) if os.path.exists(output) else [])}
    winners.write(output, list(known.values()))  # A path that cannot be written must not cost the run.
    rows = []
    with session.recorded(args, run_program) as (recorded, succeeded):
        launches = sorted((each for each in recorded if each.obstacle is None), key=lambda each: -each.launches)
        for each in (each for each in recorded if each.obstacle is not None):
            print(f"{each.kernel}: left alone: {each.obstacle}")
        settings = {"device": "cuda", "deadline": time.time() + args.budget}
        answers = workers.each_answer("tilec.tune.racing", settings, [each.folder for each in launches], args.jobs)
        for number, (launch, answer) in enumerate(zip(launches, answers, strict=True), 1):
            print(f"[{number}/{len(launches)}] {launch.kernel}: {_outcome(answer)}", flush=True)
            rows.append({"kernel": launch.kernel, "launches": launch.launches, **answer})
            if "winner" in answer:
                known[_place_of(answer["winner"])] = answer["winner"]
                winners.write(output, list(known.values()))
    if args.json is not None:
        args.json.write_text(json.dumps({"version": 1, "kernels": rows}, indent=1))
    if timed := [row for row in rows if "before_us" in row]:
        before, after = (sum(row[key] * row["launches"] for row in timed) for key in ("before_us", "after_us"))
        mean = geometric_mean(row["before_us"] / row["after_us"] for row in timed)
        print(f"{before / after:.2f} times as fast over all launches, and {mean:.2f} times in geometric mean.")
    print(f"{sum('winner' in row for row in rows)} new winners are in {args.output}, which later runs read.")
    return 0 if succeeded else 2
