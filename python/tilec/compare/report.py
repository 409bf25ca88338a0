"""The table of `tilec compare`, and its totals."""

from __future__ import annotations

from statistics import geometric_mean
from typing import Any

Row = dict[str, Any]

VERSION = 1
_TIMES = {"triton_us": "Triton µs", "tilec_us": "tilec µs"}
_COMPILES = {"triton_compile_ms": "Triton ms", "tilec_compile_ms": "tilec ms"}


def totals(rows: list[Row]) -> Row:
    """GPU times are weighted by launches. A kernel's compile counts once, however many of its sizes were replayed."""
    timed = [row for row in rows if "tilec_us" in row]
    compiled = {row["specialisation"]: row for row in reversed(rows) if "triton_compile_ms" in row}.values()
    sums = {key: sum(row[key] for row in compiled) for key in _COMPILES}
    if timed:
        sums |= {key: sum(row[key] * row["launches"] for row in timed) for key in _TIMES}
        sums["geometric_mean"] = geometric_mean(row["triton_us"] / row["tilec_us"] for row in timed)
    verdicts = [row["verdict"] for row in rows]
    return {**sums, "verdicts": {verdict: verdicts.count(verdict) for verdict in dict.fromkeys(verdicts)}}


class Table:
    def __init__(self, names: list[str], has_times: bool) -> None:
        self._width = min(max(map(len, ["kernel", *names])), 56)
        self._columns = {**(_TIMES if has_times else {}), **_COMPILES}

    def _line(self, name: str, cells: list[str], end: str) -> str:
        return f"{name[: self._width]:{self._width}}{''.join(f'{cell:>11}' for cell in cells)}  {end}".rstrip()

    def heading(self) -> str:
        over = [{"triton_us": "GPU time", "triton_compile_ms": "compiling"}.get(key, "") for key in self._columns]
        names = self._line("kernel", ["launches", "difference", *self._columns.values()], "")
        return f"{self._line('', ['', '', *over], '')}\n{names}"

    def row(self, row: Row) -> str:
        cells = [f"{row['launches']:.0f}", f"{row['difference']:.1e}" if "difference" in row else "-"]
        cells += [f"{row[key]:.1f}" if key in row else "-" for key in self._columns]
        return self._line(row["kernel"], cells, ": ".join(filter(None, [row["verdict"], row.get("note")])))

    def ending(self, sums: Row) -> str:
        cells = ["", "", *(f"{sums[key]:.1f}" if key in sums else "-" for key in self._columns)]
        lines = [self._line("total", cells, ", ".join(f"{count} {name}" for name, count in sums["verdicts"].items()))]
        if "tilec_us" in sums:
            lines.append(
                f"On the GPU tilec is {sums['triton_us'] / sums['tilec_us']:.2f} times as fast as Triton over all "
                f"launches, and {sums['geometric_mean']:.2f} times in geometric mean."
            )
        if sums["tilec_compile_ms"]:
            lines.append(f"It compiles {sums['triton_compile_ms'] / sums['tilec_compile_ms']:.1f} times as fast.")
        return "\n".join(lines)
