"""Runs each config of a tuned kernel once, compares what they write, and puts memory back."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tilec._core import check as core
from tilec._core import cuda
from tilec.kernels.intercept import Launch, Trials, each_that_runs
from tilec.memory.views import View, view_of

_ROUNDING = {"f8e4m3": 0.25, "f8e5m2": 0.5, "bf16": 0.05}
"""How far rounding may move a result, as a part of the largest one. Wider types may be computed in tf32 or fp16."""
_LEAST_ROUNDING = 0.02


class _Output(NamedTuple):
    name: str
    element: str
    view: View
    original: bytes

    def read(self) -> bytes:
        start, size = self.view.storage_address, self.view.storage_bytes
        if self.view.device == "cpu":
            return (
                ctypes.string_at(start, size) if size < 1 << 31 else bytes((ctypes.c_char * size).from_address(start))
            )
        copy = ctypes.create_string_buffer(size)
        cuda.copy(ctypes.addressof(copy), start, size)
        return copy.raw

    def restore(self) -> None:
        if self.read() != self.original:  # Memory that no launch changed may be read-only.
            source = ctypes.cast(ctypes.c_char_p(self.original), ctypes.c_void_p).value or 0
            copy = ctypes.memmove if self.view.device == "cpu" else cuda.copy
            copy(self.view.storage_address, source, self.view.storage_bytes)


class Trial:
    """The session shows it each launch before that runs, and each of them again afterwards."""

    def __init__(self) -> None:
        self.kernel = ""
        self._outputs: dict[int, _Output] = {}
        self._owners: list[object] = []
        self._results: dict[int, bytes] = {}
        self._rounding = 0.0
        self._has_atomics = False

    def before(self, launch: Launch) -> None:
        self.kernel = launch.name
        self._has_atomics |= core.has_atomics(launch.kernel)
        written = launch.kernel.written_parameters
        for parameter, (name, tensor) in enumerate(launch.arguments):
            if tensor is None or (view := view_of(tensor)) is None or view.device not in ("cpu", "cuda"):
                continue
            element = core.element_of(launch.kernel, parameter)
            if element[0] != "i":
                self._rounding = max(self._rounding, _ROUNDING.get(element, _LEAST_ROUNDING))
            if parameter in written and view.storage_address not in self._outputs:
                output = _Output(name, element, view, b"")
                self._outputs[view.storage_address] = output._replace(original=output.read())
                self._owners.append(tensor)

    def after(self) -> None:
        self._results = {address: output.read() for address, output in self._outputs.items()}

    def restore(self) -> None:
        for output in self._outputs.values():
            output.restore()

    def _differences(self, first: dict[int, bytes], second: dict[int, bytes], in_any_order: bool) -> Iterator[str]:
        for address in first.keys() & second.keys():
            if first[address] == second[address]:
                continue
            name, element, view, _ = self._outputs[address]
            found = core.difference(first[address], second[address], element)
            # A byte that is rounded from a float may go either way.
            allowed = self._rounding * found.magnitude if element[0] != "i" else element == "i8" and self._rounding > 0
            if found.largest > allowed and not (in_any_order and found.of_totals <= self._rounding / 100):
                index = found.index - (view.address - view.storage_address) // view.itemsize
                yield f"{name}[{index}] is {found.second:g}, not {found.first:g}"

    def run(self, trials: Trials, report: Callable[[str, str], None]) -> int:
        """Gives the first config that runs. `report` takes the kind and the message of each finding."""
        results: list[tuple[int, dict[int, bytes]]] = []
        # Partial sums, and places handed out by atomics, depend on the config while their total does not.
        is_reset = bool(trials.tuner.reset_to_zero or trials.tuner.user_defined_pre_hook)

        def attempt(index: int) -> None:
            try:
                trials.launch(index)
                if not results:
                    results.append((index, self._results))
                    return self._repeat(trials, index, report)
            finally:
                self.restore()
            first, expected = results[0]
            for text in self._differences(expected, self._results, is_reset or self._has_atomics):
                report("config-mismatch", f"{text}, with {trials.configs[index]} in place of {trials.configs[first]}")
            return None

        return each_that_runs(trials, attempt)[0]

    def _repeat(self, trials: Trials, index: int, report: Callable[[str, str], None]) -> None:
        once = self._results
        trials.launch(index)
        for text in self._differences(once, self._results, False):
            advice = "timing launches it many times, so name that argument in `restore_value` or `reset_to_zero`"
            report("tuned-in-place", f"after a second launch {text}; {advice}")
