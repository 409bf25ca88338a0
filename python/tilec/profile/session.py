"""Takes over launches and gathers a profile of each kernel."""

from __future__ import annotations

import io
import math
import threading
from collections import defaultdict
from typing import Any

from tilec._core import check
from tilec._core import profile as core
from tilec.check.findings import Finding
from tilec.check.report import Report
from tilec.check.session import Session
from tilec.check.staging import StagedLaunch
from tilec.check.trials import Trial
from tilec.devices import get_device
from tilec.errors import TritonError
from tilec.kernels.intercept import Launch, Trials, each_that_runs
from tilec.kernels.source import definition_block
from tilec.memory.views import span_of
from tilec.profile import compiled
from tilec.profile.lines import Line

JSON_VERSION = 1
SAMPLED_PROGRAMS = 256
DRAWN_PROGRAMS = 64


def _spread(count: int, most: int) -> list[int]:
    """Up to `most` of the numbers below `count`, evenly spaced and with both ends."""
    return list(range(count)) if count <= most else [i * (count - 1) // (most - 1) for i in range(most)]


class KernelProfile:
    """All the launches of one specialisation. The pictures and the time are those of the first."""

    def __init__(self, launch: Launch, staged: StagedLaunch) -> None:
        on_gpu = get_device() == "cuda" and staged.is_on_gpu
        self.executable = core.as_shipped(launch, bool(launch.options.debug), on_gpu)
        self.findings = Report()
        self._lines: dict[tuple[str, int], Line] = defaultdict(Line)
        self._ptx: dict[tuple[str, int], str] = {}
        self._summary: dict[str, Any] = {
            "name": launch.name,
            "arch": f"sm_{self.executable.capability}",
            "num_warps": launch.options.num_warps,
            "num_stages": launch.options.num_stages,
            "grid": list(launch.grid),
            "launches": 0,
            "programs": 0,
            "sampled_programs": 0,
            **dict.fromkeys(("registers", "spill_bytes", "shared_bytes", "compile_error", "time")),
        }
        self._milliseconds = None
        try:
            self._compile()
            self._milliseconds = compiled.time_on_gpu(self.executable, launch, staged) if on_gpu else None
        except TritonError as error:
            self._summary["compile_error"] = str(error)

    def _compile(self) -> None:
        build = compiled.build_of(self.executable)
        self._summary.update(shared_bytes=build.shared_bytes, num_warps=math.ceil(build.threads / 32))
        if build.cubin:
            self._summary.update(registers=build.registers, spill_bytes=build.spill_bytes)
        self._ptx = compiled.ptx_by_line(build.ptx)
        for file, line, topic, message in compiled.remarks_of(build):
            self._lines[file, line].remarks[topic, message] = None

    def run(self, launch: Launch, staged: StagedLaunch, findings: list[Finding]) -> None:
        (x, y, _), count = launch.grid, math.prod(launch.grid)
        is_first = self._summary["launches"] == 0
        faulty = {i + x * (j + y * k) for i, j, k in (each.program_id or (0, 0, 0) for each in findings)}
        sampled = sorted({*_spread(count, SAMPLED_PROGRAMS), *faulty})
        drawn = sorted({sampled[i] for i in _spread(len(sampled), DRAWN_PROGRAMS)} | faulty)
        drawn = drawn if is_first and not self.executable.is_thread_level else []
        costs, footprints = core.run(self.executable, staged, sampled, drawn)
        for places, cost in costs:
            if places:
                self._lines[places[0][:2]].add(cost, count / len(sampled))
        for name, amount in (("launches", 1), ("programs", count), ("sampled_programs", len(sampled))):
            self._summary[name] += amount
        for finding in findings:
            self.findings.add(finding)
        if is_first:
            self._summary["drawn_programs"] = [[number % x, number // x % y, number // x // y] for number in drawn]
            self._summary["tensors"] = [_tensor(staged, i, footprints, findings) for i in range(len(staged.arguments))]
            self._add_time(staged)

    def _add_time(self, staged: StagedLaunch) -> None:
        if self._milliseconds is None:
            return

        def total(name: str) -> int:
            return sum(line.totals[name] for line in self._lines.values())

        # What is moved beyond the tensors' own size comes from the caches.
        spans = (span_of(each.view.shape, each.view.byte_strides, each.view.itemsize) for each in staged.arguments)
        memory_bytes = min(total("bytes_loaded") + total("bytes_stored"), sum(high - low for low, high in spans))
        self._summary["time"] = compiled.timing(
            self._milliseconds, memory_bytes, total("dot_bit_flops"), self.executable.capability
        )

    def to_json(self) -> dict[str, Any]:
        lines = []
        for file, first, text in core.sources(self.executable):
            for number, source in enumerate(definition_block(io.StringIO(text, newline=None).readlines(), 1), first):
                figures = self._lines.get((file, number), Line()).to_json()
                ptx = self._ptx.get((file, number), "")
                lines.append({"file": file, "line": number, "source": source.rstrip(), **figures, "ptx": ptx})
        return {**self._summary, "lines": lines, "findings": self.findings.to_json()["findings"]}


def _tensor(staged: StagedLaunch, index: int, footprints: list[Any], findings: list[Finding]) -> dict[str, Any]:
    tensor = staged.arguments[index]
    geometry = zip(("rows", "columns", "height", "width"), core.picture(staged, index), strict=True)
    return {
        **tensor.describe()._asdict(),
        **dict(geometry),
        "footprints": [dict(zip(("loaded", "stored", "masked"), each[index], strict=True)) for each in footprints],
        "faults": [
            {"kind": each.kind, "program_id": each.program_id, "cell": core.nearest_cell(staged, index, each.offset)}
            for each in findings
            if each.offset is not None and each.argument is not None and each.argument.name == tensor.name
        ],
    }


class Profiler(Session):
    """With `sanitizes`, each launch first runs under the sanitizer, and is undone."""

    def __init__(self, *, sanitizes: bool) -> None:
        super().__init__(suppress=() if sanitizes else ("uninitialized",))
        self._sanitizes = sanitizes
        self._kernels: dict[object, KernelProfile] = {}
        self._running = threading.Lock()

    def try_configs(self, trials: Trials) -> int:
        self._thread.is_tuning = True
        try:
            return each_that_runs(trials, trials.launch)[0]
        finally:
            self._thread.is_tuning = False

    def __call__(self, launch: Launch) -> None:
        if getattr(self._thread, "is_tuning", False) or 0 in launch.grid:
            return
        found = Report()
        if self._sanitizes and launch.kernel.is_thread_level:
            trial = Trial()
            trial.before(launch)
            self._simulate(launch, found)
            trial.restore()
        elif self._sanitizes:
            self._sanitize(launch, found, check.Undo.ALL)
        with self._running:
            staged = StagedLaunch(launch, needs_data=True)
            kernel = self._kernels.get(launch.compiled) or KernelProfile(launch, staged)
            kernel.run(launch, staged, found.findings)
            self._kernels[launch.compiled] = kernel
            staged.write_back()

    def to_json(self) -> dict[str, Any]:
        return {"version": JSON_VERSION, "kernels": [kernel.to_json() for kernel in self._kernels.values()]}
