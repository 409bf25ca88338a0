"""The profile as text. The page shows the same strings."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tilec.check.report import counted

HEADINGS = ("loaded", "stored", "active", "sectors", "atomics", "banks", "flops")


def _amount(value: float, unit: str = "") -> str:
    if not value:
        return ""
    prefix = 0
    while value >= 999.5 and prefix < 5:
        value, prefix = value / 1000, prefix + 1
    return f"{value:.3g} {' kMGTP'[prefix].strip()}{unit}".rstrip()


def cells(line: dict[str, Any]) -> list[str]:
    """One for each of HEADINGS."""

    def optional(name: str, pattern: str) -> str:
        return "" if line[name] is None else pattern.format(line[name])

    return [
        _amount(line["bytes_loaded"], "B"),
        _amount(line["bytes_stored"], "B"),
        optional("active_share", "{:.0%}"),
        optional("sector_ratio", "{:.2f}x"),
        optional("updates_per_address", "{:,.1f}x"),
        optional("bank_conflict_ways", "{}-way"),
        _amount(line["flops"]),
    ]


def facts(kernel: dict[str, Any]) -> Iterator[str]:
    """What there is to say of the kernel as a whole."""
    launches = f"{counted(kernel['launches'], 'launch', 'es')}, {counted(kernel['programs'], 'program')}"
    if kernel["sampled_programs"] < kernel["programs"]:
        launches += f"; the figures are scaled up from a sample of {kernel['sampled_programs']}"
    yield launches

    resources = [kernel["arch"], counted(kernel["num_warps"], "warp"), counted(kernel["num_stages"], "stage")]
    if kernel["registers"] is not None:
        resources += [counted(kernel["registers"], "register"), f"{kernel['spill_bytes']} bytes spilled"]
    if kernel["shared_bytes"] is not None:
        resources.append(f"{kernel['shared_bytes']} bytes of shared memory")
    yield ", ".join(resources)
    if kernel["compile_error"] is not None:
        yield f"it cannot run on this GPU: {kernel['compile_error']}"
    elif kernel["registers"] is None:
        yield "registers and spills need NVIDIA's assembler, which `pip install nvidia-nvjitlink` provides"
    if (time := kernel["time"]) is not None:
        shares = (("memory_share", "memory bandwidth"), ("tensor_core_share", "tensor-core rate"))
        peaks = [f", {time[key]:.0%} of the peak {name}" for key, name in shares if time[key] is not None]
        yield f"{time['milliseconds']:.4g} ms on {time['gpu']}" + "".join(peaks)


def _rows(kernel: dict[str, Any]) -> Iterator[str]:
    def row(number: object, figures: list[str] | tuple[str, ...], text: str) -> str:
        return (f"{number:>6}" + "".join(f"{figure:>9}" for figure in figures) + f"  {text}").rstrip()

    yield f"kernel {kernel['name']}"
    yield from (f"  {fact}" for fact in facts(kernel))
    file = None
    for line in kernel["lines"]:
        if not any(cells(line)) and not line["notes"]:
            continue
        if line["file"] != file:
            file = line["file"]
            yield row("line", HEADINGS, file)
        yield row(line["line"], cells(line), line["source"].strip())
        yield from (f"{'':>8}{note['topic']}: {note['message']}" for note in line["notes"])


def to_text(profile: dict[str, Any]) -> str:
    tables = ["\n".join(_rows(kernel)) for kernel in profile["kernels"]]
    return "\n\n".join(tables) or "tilec profile: no kernel was launched in this process"
