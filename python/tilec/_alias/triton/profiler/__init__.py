"""The core of Proton's interface: the time of each launch and scope, with the work that it declares.

It times with events on the current stream, so it sees tilec's launches, and other work only inside a `scope`. There is
one session at a time. `tilec profile` shows what goes on inside a kernel.
"""

from __future__ import annotations

import contextlib
import json
import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from typing import Any

from tilec import get_device, knobs
from tilec._core import cuda

_MOST_PENDING = 4096


def _now() -> Any:
    if get_device() != "cuda":
        return time.perf_counter() * 1e3
    event = cuda.Event()
    event.record()
    return event


class _Session:
    def __init__(self, name: str) -> None:
        self.name = name
        self.is_active = False
        self.totals: dict[str, Counter[str]] = {}
        self._open: list[tuple[str, Mapping[str, Any], Any]] = []
        self._pending: deque[tuple[str, Any, Any]] = deque()

    def enter(self, name: str, metrics: Mapping[str, Any]) -> None:
        self._open.append((name, metrics, _now()))

    def enter_launch(self, metadata: Any) -> None:
        metrics = metadata.get()
        self.enter(metrics["name"], {key: value for key, value in metrics.items() if key not in ("function", "stream")})

    def leave(self, metadata: object = None) -> None:
        end = _now()
        path = "/".join(name for name, _, _ in self._open)
        _, metrics, start = self._open.pop()
        numbers = {key: value for key, value in metrics.items() if isinstance(value, (int, float))}
        self.totals.setdefault(path, Counter()).update(numbers, count=1)
        self._pending.append((path, start, end))
        self.collect(_MOST_PENDING)

    def collect(self, keep: int = 0) -> None:
        """Reading an event waits for it, so the latest are left for later."""
        while len(self._pending) > keep:
            path, start, end = self._pending.popleft()
            self.totals[path]["time"] += end - start if isinstance(end, float) else end.milliseconds_since(start)

    def set_active(self, on: bool) -> None:
        self.is_active = on
        for chain, hook in (
            (knobs.runtime.launch_enter_hook, self.enter_launch),
            (knobs.runtime.launch_exit_hook, self.leave),
        ):
            (chain.add if on else chain.remove)(hook)


_session: _Session | None = None


def start(name: str | None = None, **options: object) -> int:
    """Starts recording. Proton's options choose among its collectors, and there is only the one here."""
    global _session
    finalize()
    _session = _Session(name or "proton")
    activate()
    return 0


def activate(session: int | None = None) -> None:
    if _session is not None:
        _session.set_active(True)


def deactivate(session: int | None = None) -> None:
    if _session is not None:
        _session.set_active(False)


def finalize(session: int | None = None, output_format: str = "") -> None:
    """Ends the session, and writes NAME.hatchet for `viewer.parse`. Its format is tilec's own."""
    global _session
    deactivate()
    finished, _session = _session, None
    if finished is not None:
        finished.collect()
        with open(f"{finished.name}.hatchet", "w") as file:
            json.dump({"version": 1, "totals": finished.totals}, file, indent=1)


@contextlib.contextmanager
def scope(name: str, metrics: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Times all that the block queues. `metrics`, such as "bytes" and "flops16", add up over calls."""
    session = _session if _session is not None and _session.is_active else None
    if session is not None:
        session.enter(name, metrics or {})
    try:
        yield
    finally:
        if session is not None:
            session.leave()
