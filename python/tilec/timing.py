"""Timing of launches, in milliseconds."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tilec._core import cuda
from tilec.devices import get_device

_L2_FLUSH_BYTES = 256 << 20
_RETURN_MODES = ("min", "max", "mean", "median", "all")


def _quantile(ordered: Sequence[float], fraction: float) -> float:
    if not 0 <= fraction <= 1:
        raise ValueError(f"a quantile must be between 0 and 1, got {fraction}")
    below, part = divmod(fraction * (len(ordered) - 1), 1)
    return ordered[int(below)] * (1 - part) + ordered[min(int(below) + 1, len(ordered) - 1)] * part


def _summarize_statistics(times: list[float], quantiles: Sequence[float] | None, return_mode: str) -> Any:
    ordered = sorted(times)
    if quantiles is not None:
        found = [_quantile(ordered, fraction) for fraction in quantiles]
        return found[0] if len(found) == 1 else found
    summaries = (ordered[0], ordered[-1], sum(times) / len(times), _quantile(ordered, 0.5), times)
    return summaries[_RETURN_MODES.index(return_mode)]


def _check_return_mode(return_mode: str) -> None:
    if return_mode not in _RETURN_MODES:
        raise ValueError(f"return_mode must be one of {', '.join(_RETURN_MODES)}, got {return_mode!r}")


def _drop_gradients(tensors: Iterable[Any] | None) -> None:
    for tensor in tensors or ():
        tensor.grad = None


def _l2_flusher() -> Callable[[], object]:
    """Takes the memory from PyTorch if it is in use, since its allocator may hold all that the GPU has."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        flush: Callable[[], object] = torch.empty(_L2_FLUSH_BYTES // 4, dtype=torch.int32, device="cuda").zero_
        return flush
    buffer = cuda.Buffer(_L2_FLUSH_BYTES)
    return lambda: cuda.fill_zero(buffer.address, _L2_FLUSH_BYTES)


def _time_on_gpu(fn: Callable[[], object], warmup: float, rep: float, gradients: Iterable[Any] | None) -> list[float]:
    flush = _l2_flusher()
    fn()
    start, end = cuda.Event(), cuda.Event()
    start.record()
    for _ in range(5):
        flush()
        fn()
    end.record()
    estimate = max(end.milliseconds_since(start) / 5, 1e-2)

    for _ in range(max(1, int(warmup / estimate))):
        fn()
    pairs = [(cuda.Event(), cuda.Event()) for _ in range(max(1, int(rep / estimate)))]
    for start, end in pairs:
        _drop_gradients(gradients)
        flush()
        start.record()
        fn()
        end.record()
    return [end.milliseconds_since(start) for start, end in pairs]


def _time_on_cpu(fn: Callable[[], object], warmup: float, rep: float, gradients: Iterable[Any] | None) -> list[float]:
    def repeat_for(milliseconds: float) -> list[float]:
        times: list[float] = []
        deadline = time.perf_counter() + milliseconds / 1e3
        while not times or time.perf_counter() < deadline:
            _drop_gradients(gradients)
            start = time.perf_counter()
            fn()
            times.append((time.perf_counter() - start) * 1e3)
        return times

    repeat_for(warmup)
    return repeat_for(rep)


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """Times `fn` for about `rep` ms, after about `warmup` ms, and gives the `quantiles` or else the `return_mode`.

    On a GPU each call is timed by events and starts from a cold L2 cache. Elsewhere it is timed by the clock.
    """
    _check_return_mode(return_mode)
    measure = _time_on_gpu if get_device() == "cuda" else _time_on_cpu
    return _summarize_statistics(measure(fn, warmup, rep, grad_to_none), quantiles, return_mode)


def do_bench_cudagraph(
    fn: Callable[[], object],
    rep: float = 20,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """As `do_bench`, but replays about `rep` ms of calls as a CUDA graph, so the host's time does not count."""
    _check_return_mode(return_mode)
    if get_device() != "cuda":
        return do_bench(fn, 0, rep, grad_to_none, quantiles, return_mode)
    import torch

    def milliseconds(work: Callable[[], object], repeats: int) -> float:
        start, end = cuda.Event(), cuda.Event()
        start.record()
        for _ in range(repeats):
            work()
        end.record()
        return end.milliseconds_since(start) / repeats

    side_stream = torch.cuda.Stream()
    side_stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side_stream):
        fn()
        for tensor in grad_to_none or ():
            tensor.detach_().requires_grad_(True)
        count = max(1, int(rep / max(milliseconds(fn, 5), 1e-3)))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(count):
                _drop_gradients(grad_to_none)
                fn()
        torch.cuda.synchronize()
        return _summarize_statistics([milliseconds(graph.replay, 1) / count for _ in range(10)], quantiles, return_mode)
