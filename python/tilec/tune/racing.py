"""Races the variants of one recorded launch."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch

from tilec._core import cuda
from tilec.errors import TritonError
from tilec.kernels import winners
from tilec.kernels.jit import finish_warmup
from tilec.replay.copies import Copies, depends_on_order
from tilec.replay.differences import tolerance_for
from tilec.replay.freezing import thaw
from tilec.replay.launch import Launch
from tilec.replay.workers import gpu_to_itself

_CLEAR_GAIN = 1.03
_LEAST_MICROSECONDS = 0.25
"""Events cannot tell a smaller gain from noise."""
_SWITCHES = ("copy-engine", "resize-rings", "turns", "persistence", "program-order", "producer-warp", "split-programs")
"""The compiler's own choices that are worth racing, in a kernel with a dot."""


class Variant(NamedTuple):
    num_warps: int
    num_stages: int
    maxnreg: int
    disable: str


@contextlib.contextmanager
def _lowering_without(names: str) -> Iterator[None]:
    usual = os.environ.get("TILEC_DISABLE", "")
    token = finish_warmup.set(lambda kernel: kernel)
    os.environ["TILEC_DISABLE"] = f"{usual},{names}"
    try:
        yield
    finally:
        os.environ["TILEC_DISABLE"] = usual
        finish_warmup.reset(token)


class Race:
    def __init__(self, copies: Copies, settings: dict[str, Any]) -> None:
        self._copies, self._settings = copies, settings
        self._arguments = copies.arguments("tilec")
        self.kernel, run = self._lower({}, "")
        self.kernel._executable.prepare(True)
        options = self.kernel.options
        self.usual = Variant(options.num_warps, options.num_stages, options.maxnreg or 0, "")
        self._runs = {self.usual: run}
        self._tried = {self.usual}

    def _lower(self, options: dict[str, Any], disable: str) -> tuple[Any, Any]:
        launch, arguments = self._copies.launch, {**self._arguments, **options}
        function = thaw(launch.kernel.data, "tilec")
        with _lowering_without(disable):
            return function.warmup(grid=launch.grid, **arguments), functools.partial(function[launch.grid], **arguments)

    def obstacle(self) -> str | None:
        """Why the kernel's meaning may depend on its threads, or on how many programs run at once."""
        text = self.kernel.asm["tile"]
        if self.kernel.options.launch_cooperative_grid or depends_on_order(text):
            return "its programs may wait for one another"
        if re.search(r"%n?tid|%laneid|%warpid|shfl|bar\.|barrier\.|\.sync|\.shared", text):
            return "its assembly works on threads"
        return "it takes num_warps as an argument" if "num_warps" in self.kernel._function.arg_names else None

    def _compile(self, variants: list[Variant]) -> list[Variant]:
        """Leaves out those that compute something else, do not fit, or give code that is already in the race."""
        lowered = {}
        for variant in (each for each in variants if each not in self._tried):
            self._tried.add(variant)
            options = {"num_warps": variant.num_warps, "num_stages": variant.num_stages, "maxnreg": variant.maxnreg}
            with contextlib.suppress(TritonError):
                kernel, run = self._lower(options, variant.disable)
                if kernel._executable.text_without_places() == self.kernel._executable.text_without_places():
                    lowered[variant] = kernel, run
        with ThreadPoolExecutor() as pool:
            builds = {
                variant: pool.submit(kernel._executable.prepare, True) for variant, (kernel, _) in lowered.items()
            }
        codes = {
            kernel.asm["cubin"]: each for each, (kernel, _) in reversed(lowered.items()) if not builds[each].exception()
        }
        codes.pop(self.kernel.asm["cubin"], None)
        self._runs |= {variant: lowered[variant][1] for variant in codes.values()}
        return list(codes.values())

    def _times(self, variants: list[Variant], rounds: int) -> list[float]:
        return self._copies.microseconds([self._runs[each] for each in variants], rounds)

    def fastest(self, leader: Variant, variants: list[Variant]) -> Variant:
        """Of `leader`, and of those that give its results."""
        if not (candidates := self._compile(variants)):
            return leader
        tolerance, rounds = tolerance_for(self.kernel.asm["ptx"]), "f.to." in self.kernel.asm["tile"]
        with gpu_to_itself(self._settings):
            expected, field = self._copies.result_of(self._runs[self.usual]), [leader]
            for variant in candidates:
                with contextlib.suppress(TritonError):
                    result = self._copies.result_of(self._runs[variant])
                    field += [variant] * (not self._copies.difference(result, expected, tolerance, rounds).fault)
            self._copies.result_of(self._runs[self.usual])
            times = self._times(field, 5)
        return field[times.index(min(times))] if min(times) * 1.01 < times[0] else leader

    def confirm(self, winner: Variant) -> list[float]:
        """The usual time and the winner's, measured afresh: the least of many noisy times is too low."""
        with gpu_to_itself(self._settings):
            self._copies.result_of(self._runs[self.usual])
            return self._times([self.usual, winner], 21)


def _rounds(kernel: Any) -> Iterator[Any]:
    """Each makes the variants of the leader that are tried next."""
    text = kernel.asm["tile"]
    has_dot, has_loop = " = dot " in text, re.search(r"\bfor\b", text) is not None
    yield lambda best: [
        best._replace(num_warps=count) for count in (1, 2, 4, 8, 16, 32) if count / best.num_warps >= 0.25
    ]
    stages = (1, 2, 3, 4, 5, 6, 8) if has_dot and has_loop else ()
    switches = (*(_SWITCHES if has_dot else ("batch-loads",)), *("prefetch-loads", "short-loops") * has_loop)
    yield lambda best: [
        *(best._replace(num_stages=count) for count in stages),
        *(best._replace(disable=name) for name in switches),
        *(best._replace(maxnreg=count) for count in (32, 48, 64, 96, 128, 168) if count * 32 * best.num_warps <= 65536),
    ]


def examine(folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
    os.environ["TILEC_TUNING"] = ""
    launch = Launch.load(folder)
    if launch.is_tuned:
        return {"note": "it has an autotuner"}
    if time.time() > settings["deadline"]:
        return {"note": "the time ran out"}
    with gpu_to_itself(settings):
        copies = Copies(folder, "cuda")
    start, race = time.perf_counter(), Race(copies, settings)
    if (obstacle := race.obstacle()) is not None:
        return {"note": obstacle}
    best = race.usual
    for variants_of in _rounds(race.kernel):
        best = race.fastest(best, variants_of(best)) if time.time() < settings["deadline"] else best
    before, after = race.confirm(best)
    answer = {"before_us": before, "after_us": before, "seconds": time.perf_counter() - start}
    if best != race.usual and before > max(after * _CLEAR_GAIN, after + _LEAST_MICROSECONDS):
        where = {"kernel": race.kernel.name, "code": winners.code_of(race.kernel), "gpu": cuda.device_name(0)}
        size = {
            "programs": math.prod(launch.grid),
            "bytes": sum(each.view.storage_bytes for _, each in launch.pointers() if each not in launch.targets),
        }
        answer |= {"after_us": after, "winner": {**where, **size, **best._asdict()}}  # type: ignore[dict-item]
    del race, copies
    torch.cuda.empty_cache()
    return answer
