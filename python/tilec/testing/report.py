"""Tables and plots of a benchmark over a range of sizes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass
class Benchmark:
    """One plot. The function is called for each of `x_vals` as `x_names` and each of `line_vals` as `line_arg`."""

    x_names: Sequence[str]
    x_vals: Sequence[Any]
    """Each is a tuple with a value for every name, or one value for them all."""
    line_arg: str
    line_vals: Sequence[Any]
    line_names: Sequence[str]
    plot_name: str
    args: dict[str, Any]
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: Sequence[tuple[str, str]] | None = None
    """A colour and a line style for each line."""


class _Point(NamedTuple):
    value: Any
    low: Any = None
    high: Any = None


class _Results:
    def __init__(self, benchmark: Benchmark, function: Callable[..., Any], extra: dict[str, Any]) -> None:
        self.benchmark = benchmark
        self.labels = [f"{name} ({benchmark.ylabel})" if benchmark.ylabel else name for name in benchmark.line_names]
        self.xs = [
            tuple(x) if isinstance(x, (list, tuple)) else (x,) * len(benchmark.x_names) for x in benchmark.x_vals
        ]
        self.rows: list[list[_Point]] = []
        for x in self.xs:
            if len(x) != len(benchmark.x_names):
                raise ValueError(f"Expected {len(benchmark.x_names)} values, got {x}")
            arguments = {**dict(zip(benchmark.x_names, x, strict=True)), **benchmark.args, **extra}
            results = [function(**arguments, **{benchmark.line_arg: line}) for line in benchmark.line_vals]
            self.rows.append([_Point(*y) if isinstance(y, (list, tuple)) else _Point(y) for y in results])

    def table(self, with_difference: bool) -> tuple[list[str], list[list[Any]]]:
        columns = [*self.benchmark.x_names, *self.labels]
        rows = [[*x, *(point.value for point in row)] for x, row in zip(self.xs, self.rows, strict=True)]
        if with_difference and len(self.labels) == 2:
            return [*columns, "Diff"], [[*row, row[-1] - row[-2]] for row in rows]
        return columns, rows

    def plot(self, path: str | None, show: bool) -> None:
        try:
            from matplotlib import pyplot
        except ImportError:
            print(
                f"tilec: {self.benchmark.plot_name} is not plotted, since matplotlib is not installed", file=sys.stderr
            )
            return
        benchmark = self.benchmark
        figure, axes = pyplot.subplots()
        xs = [x[0] for x in self.xs]
        for index, label in enumerate(self.labels):
            colour, style = benchmark.styles[index] if benchmark.styles else (None, None)
            values, lows, highs = zip(*(row[index] for row in self.rows), strict=True)
            (line,) = axes.plot(xs, values, label=label, color=colour, linestyle=style)
            if None not in lows + highs:
                axes.fill_between(xs, lows, highs, alpha=0.15, color=line.get_color())
        axes.set(xlabel=benchmark.xlabel or benchmark.x_names[0], ylabel=benchmark.ylabel)
        for is_log, set_scale in ((benchmark.x_log, axes.set_xscale), (benchmark.y_log, axes.set_yscale)):
            if is_log:
                set_scale("log")
        axes.legend()
        if path is not None:
            figure.savefig(path)
        if show:
            pyplot.show()
        pyplot.close(figure)


def _cells(columns: list[str], rows: list[list[Any]], precision: int) -> list[list[str]]:
    return [columns, *([f"{x:.{precision}f}" if isinstance(x, float) else str(x) for x in row] for row in rows)]


def _aligned(cells: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in cells)


class Mark:
    """A function with the benchmarks to run it over. See `perf_report`."""

    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | Sequence[Benchmark]) -> None:
        self.fn = fn
        self.benchmarks = benchmarks

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str | os.PathLike[str] = "",
        return_df: bool = False,
        diff_col: bool = False,
        save_precision: int = 6,
        **kwargs: Any,
    ) -> Any:
        """Saves NAME.png, NAME.csv and results.html under `save_path`. Only `return_df` needs pandas."""
        benchmarks = [self.benchmarks] if isinstance(self.benchmarks, Benchmark) else list(self.benchmarks)
        if save_path:
            os.makedirs(save_path, exist_ok=True)
        tables = []
        for benchmark in benchmarks:
            results = _Results(benchmark, self.fn, kwargs)
            tables.append(results.table(diff_col))
            cells = _cells(*tables[-1], save_precision)
            stem = os.path.join(save_path, benchmark.plot_name)
            if print_data:
                print(f"{benchmark.plot_name}:\n{_aligned(cells)}")
            if benchmark.plot_name and (save_path or show_plots):
                results.plot(f"{stem}.png" if save_path else None, show_plots)
            if save_path:
                _write_csv(f"{stem}.csv", cells)
        if save_path:
            images = "".join(f'<img src="{benchmark.plot_name}.png"/>\n' for benchmark in benchmarks)
            with open(os.path.join(save_path, "results.html"), "w") as page:
                page.write(f"<html><body>\n{images}</body></html>\n")
        if not return_df:
            return None
        import pandas

        frames = [pandas.DataFrame(rows, columns=columns) for columns, rows in tables]
        return frames[0] if isinstance(self.benchmarks, Benchmark) else frames


def _write_csv(path: str, cells: list[list[str]]) -> None:
    import csv

    with open(path, "w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(cells)


def perf_report(benchmarks: Benchmark | Sequence[Benchmark]) -> Callable[[Callable[..., Any]], Mark]:
    """Marks a function that returns a figure, or a figure with its low and high. Call `.run()` on the result."""
    return lambda fn: Mark(fn, benchmarks)
