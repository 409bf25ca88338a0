"""Runs one recorded launch under both compilers. Here `import triton` gives the real one."""

from __future__ import annotations

import functools
import os
import time
from pathlib import Path
from typing import Any

import torch
import triton

import tilec
from tilec._core import runtime as core
from tilec.replay.copies import Copies, depends_on_order
from tilec.replay.differences import tolerance_for
from tilec.replay.freezing import thaw
from tilec.replay.launch import Launch
from tilec.replay.workers import gpu_to_itself

_ROUNDS = 15


@functools.cache
def _start(device: str) -> None:
    """Also does what either compiler does once in a process, which is no part of a kernel's compile time."""
    tilec.set_device(device, os.environ.get("TILEC_ARCH") or None)
    if device == "sim":
        from tilec.replay import triton_on_sim

        triton_on_sim.install(core.current_capability(), Path(triton.knobs.cache.dir) / "for-the-simulator")
    place = "cuda" if device == "cuda" else "cpu"
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device=place))
    for compiler in (triton, tilec):
        compiler.jit(_nothing).warmup(grid=(1,))


def _nothing() -> None:
    return


def _summary(error: Exception) -> str:
    lines = str(error.__cause__ or error).strip().splitlines() or [""]
    return f"{type(error).__name__}: {getattr(error, 'message', None) or lines[-1]}"


def examine(folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """The verdict is "agrees", "differs", "depends on order" or "not replayed"."""
    device = settings["device"]
    _start(device)
    launch = Launch.load(folder)
    place = "cuda" if device == "cuda" else "cpu"
    with gpu_to_itself(settings if device == "cuda" else {}):
        copies = Copies(folder, place)
    if device == "sim":
        from tilec.replay.triton_on_sim import OTHER_MEMORY

        OTHER_MEMORY[:] = [(region.data_ptr(), len(region), "a table") for region in copies.regions if launch.targets]

    row: dict[str, Any] = {"grid": launch.grid}
    kernels, runs, results = {}, {}, {}
    for compiler in ("tilec", "triton"):
        try:
            function, arguments = thaw(launch.kernel.data, compiler), copies.arguments(compiler)
            start = time.perf_counter()
            kernels[compiler] = function.warmup(grid=launch.grid, **arguments)
            if device == "sim" and compiler == "tilec":
                kernels[compiler].asm["ptx"]
            row[f"{compiler}_compile_ms"] = (time.perf_counter() - start) * 1e3
            kernels[compiler]._init_handles()
            runs[compiler] = functools.partial(function[launch.grid], **arguments)
        except Exception as error:
            return {**row, "verdict": "not replayed", "note": f"{compiler} did not compile it: {_summary(error)}"}

    with gpu_to_itself(settings if device == "cuda" else {}):
        for compiler, run in runs.items():
            try:
                results[compiler] = copies.result_of(run)
            except Exception as error:
                note = f"under {compiler} it failed: {_summary(error)}"
                return {**row, "verdict": "not replayed", "note": note, "is_spent": True}
        tile_ir = kernels["tilec"].asm["tile"]
        tolerance = tolerance_for(kernels["triton"].asm["ptx"])
        largest, fault = copies.difference(results["tilec"], results["triton"], tolerance, "f.to." in tile_ir)
        if device == "cuda":
            row["tilec_us"], row["triton_us"] = copies.microseconds(list(runs.values()), _ROUNDS)
            del copies, runs, results
            torch.cuda.empty_cache()
    verdict = "agrees" if fault is None else "depends on order" if depends_on_order(tile_ir) else "differs"
    return {**row, "verdict": verdict, "difference": min(largest, 1e300), "note": fault}


def reproduce(folder: Path, device: str) -> int:
    """For the script that `tilec compare` saves."""
    if "tilec" in (triton.__file__ or "").rpartition("_alias")[0]:
        raise SystemExit("run this with plain `python`, and with TILEC_ENABLED=0 if tilec is enabled")
    row = examine(folder, {"device": device})
    print(f"{row['verdict']}: {row['note']}" if row["note"] else row["verdict"])
    return int(row["verdict"] != "agrees")
