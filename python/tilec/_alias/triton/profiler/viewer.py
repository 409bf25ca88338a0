"""Reads and prints what `triton.profiler.finalize` wrote."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence

Table = dict[str, list[float]]

_PREFIXES = {"": 1, "g": 1e9, "t": 1e12}
_MILLISECONDS = {"s": 1e3, "ms": 1, "us": 1e-3, "ns": 1e-6}


def _derive(metric: str, totals: Mapping[str, float]) -> float:
    """Takes "time/ms", "avg_time/us", "tflop16/s", "gbyte/s", or the name of a recorded number."""
    if duration := re.fullmatch(r"(avg_)?time/([mun]?s)", metric):
        return totals["time"] / _MILLISECONDS[duration[2]] / (totals["count"] if duration[1] else 1)
    if rate := re.fullmatch(r"([gt]?)(flop|byte)(\d*)/s", metric):
        work = totals.get(f"{rate[2]}s{rate[3]}", float("nan"))
        return work / _PREFIXES[rate[1]] / (totals["time"] / 1e3) if totals["time"] else float("nan")
    return totals.get(metric, float("nan"))


def parse(metrics: Sequence[str], filename: str) -> tuple[Table, list[str]]:
    with open(filename) as file:
        recorded = json.load(file)
    if not isinstance(recorded, dict) or recorded.get("version") != 1:
        raise ValueError(f"{filename} was not written by this release of tilec")
    table = {path: [_derive(metric, totals) for metric in metrics] for path, totals in recorded["totals"].items()}
    return table, list(metrics)


def print_tree(table: Table, metrics: Sequence[str]) -> None:
    print(*(f"{metric:>12}" for metric in metrics), "name")
    for path, values in sorted(table.items()):
        print(*(f"{value:12.3f}" for value in values), path)
