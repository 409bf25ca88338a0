"""What the compiler and the GPU say about a kernel."""

from __future__ import annotations

import re
import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tilec._core import cuda
from tilec._core import profile as core
from tilec.check.staging import StagedLaunch
from tilec.kernels.intercept import Launch

if TYPE_CHECKING:
    from tilec._core.runtime import Build, Executable

_REMARK = re.compile(r"(.*?):(\d+):\d+: ([\w-]+): (.*)")
_FILE = re.compile(r'\s*\.file\s+(\d+)\s+"(.*)"')
_LOC = re.compile(r"\s*\.loc\s+(\d+)\s+(\d+)")

_CLOCK_KHZ, _MULTIPROCESSORS, _MEMORY_CLOCK_KHZ, _MEMORY_BUS_BITS = 13, 16, 36, 37
"""Values of CUdevice_attribute."""

_DENSE_FP16_FLOPS_PER_CLOCK = {80: 2048, 90: 4096}
"""For each multiprocessor, by compute capability."""


def build_of(executable: Executable) -> Build:
    """As far as machine code if there is an assembler, since only that tells the registers."""
    can_assemble = executable.device == "cuda" or cuda.can_assemble(executable.capability)
    return executable.to_cubin() if can_assemble else executable.to_ptx()


def remarks_of(build: Build) -> Iterator[tuple[str, int, str, str]]:
    """The file, line, topic and message of each."""
    for text in build.remarks.splitlines():
        if remark := _REMARK.fullmatch(text):
            yield remark[1], int(remark[2]), remark[3], remark[4]


def ptx_by_line(ptx: str) -> dict[tuple[str, int], str]:
    """The instructions of each source line, by the `.loc` directives."""
    lines = ptx.splitlines()
    files = {found[1]: re.sub(r"\\(.)", r"\1", found[2]) for text in lines if (found := _FILE.match(text))}
    instructions: dict[tuple[str, int], list[str]] = defaultdict(list)
    current: list[str] = []
    for text in lines:
        if found := _LOC.match(text):
            current = instructions[files.get(found[1], ""), int(found[2])]
        elif text.startswith("}"):
            current = []
        elif text.strip():
            current.append(text.strip())
    return {place: "\n".join(texts) for place, texts in instructions.items()}


def time_on_gpu(executable: Executable, launch: Launch, staged: StagedLaunch, repeats: int = 5) -> float:
    """The median in milliseconds. Each run starts from the memory that `staged` holds, and leaves that."""
    times = []
    for _ in range(repeats + 1):
        start, end = cuda.Event(), cuda.Event()
        start.record()
        core.launch_on_gpu(executable, launch)
        end.record()
        cuda.synchronize()
        times.append(end.milliseconds_since(start))
        staged.write_back()
    return statistics.median(times[1:])


def timing(milliseconds: float, memory_bytes: int, dot_bit_flops: int, capability: int) -> dict[str, Any]:
    """The time of one launch, and its shares of the peak rates of memory and of the tensor cores."""
    ordinal, seconds = cuda.current_device(), max(milliseconds, 1e-6) / 1e3

    def attribute(number: int) -> int:
        return cuda.device_attribute(ordinal, number)

    bandwidth = 2e3 * attribute(_MEMORY_CLOCK_KHZ) * attribute(_MEMORY_BUS_BITS) / 8
    fp16_rate = (
        1e3 * attribute(_CLOCK_KHZ) * attribute(_MULTIPROCESSORS) * _DENSE_FP16_FLOPS_PER_CLOCK.get(capability, 0)
    )
    return {
        "gpu": cuda.device_name(ordinal),
        "milliseconds": milliseconds,
        "memory_share": memory_bytes / seconds / bandwidth if bandwidth else None,
        "tensor_core_share": dot_bit_flops / 16 / seconds / fp16_rate if fp16_rate and dot_bit_flops else None,
    }
