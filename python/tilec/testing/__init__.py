"""Triton's `testing` module: timing, comparing and reporting."""

from tilec.testing.peaks import get_dram_gbps, get_max_simd_tflops, get_max_tensorcore_tflops, nvsmi
from tilec.testing.report import Benchmark, Mark, perf_report
from tilec.timing import _summarize_statistics as _summarize_statistics
from tilec.timing import do_bench, do_bench_cudagraph

__all__ = [
    "Benchmark",
    "Mark",
    "assert_close",
    "do_bench",
    "do_bench_cudagraph",
    "get_dram_gbps",
    "get_max_simd_tflops",
    "get_max_tensorcore_tflops",
    "nvsmi",
    "perf_report",
]


def assert_close(x: object, y: object, atol: object = None, rtol: object = None, err_msg: str = "") -> None:
    """Compares tensors, arrays or numbers. A tolerance may be a function of the dtype; `atol` defaults to 0.01."""
    import numpy as np

    def as_array(value: object) -> "np.ndarray[tuple[int, ...], np.dtype[np.float64]]":
        return np.asarray(value.detach().double().cpu() if hasattr(value, "detach") else value, dtype=np.float64)

    def tolerance(given: object, default: float) -> float:
        chosen = given(getattr(x, "dtype", None)) if callable(given) else given
        return default if chosen is None else float(chosen)  # type: ignore[arg-type]

    absolute, relative = tolerance(atol, 1e-2), tolerance(rtol, 0.0)
    np.testing.assert_allclose(as_array(x), as_array(y), atol=absolute, rtol=relative, err_msg=err_msg)
