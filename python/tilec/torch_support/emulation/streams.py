"""Streams and events of the emulated GPUs. Work is finished when its call returns, so there is never a wait."""

from __future__ import annotations

import functools
import itertools
import threading
import time
from typing import Any

import torch

from tilec.torch_support.emulation.placement import gpu_named


class Event:
    """`torch.cuda.Event`, timed by the clock."""

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False, external: bool = False
    ) -> None:
        self.device: Any = None
        self._enable_timing = enable_timing
        self._seconds: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        self.device = (stream or current_stream()).device
        self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        if not (self._enable_timing and end_event._enable_timing):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._seconds is None or end_event._seconds is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return (end_event._seconds - self._seconds) * 1e3

    def query(self) -> bool:
        return True

    def wait(self, stream: Stream | None = None) -> None:
        pass

    def synchronize(self) -> None:
        pass


class Stream:
    """`torch.cuda.Stream`."""

    _handles = itertools.count(1)

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        self.device_index = gpu_named(device)
        self.device = torch.device("cuda", self.device_index)
        self.priority = priority
        self.cuda_stream = self.stream_id = next(self._handles)
        self._contexts: list[Any] = []

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"

    def __enter__(self) -> Stream:
        self._contexts.append(torch.cuda.stream(self))
        self._contexts[-1].__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._contexts.pop().__exit__(*exception)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -3

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def wait_event(self, event: Event) -> None:
        pass

    def wait_stream(self, stream: Stream) -> None:
        pass

    def synchronize(self) -> None:
        pass


class _CurrentStreams(threading.local):
    def __init__(self) -> None:
        self.by_gpu: dict[int, Stream] = {}


_current = _CurrentStreams()


@functools.cache
def _null_stream(gpu: int) -> Stream:
    stream = Stream(gpu)
    stream.cuda_stream = stream.stream_id = 0
    return stream


def default_stream(device: Any = None) -> Stream:
    return _null_stream(gpu_named(device))


def current_stream(device: Any = None) -> Stream:
    return _current.by_gpu.get(gpu_named(device)) or default_stream(device)


def set_stream(stream: Stream | None) -> None:
    if stream is not None:
        _current.by_gpu[stream.device_index] = stream
