"""A GPU's peak rates, which performance models for pruning configs are written against."""

from __future__ import annotations

from collections.abc import Sequence

from tilec import driver
from tilec.memory.kinds import dtype_name

# Operations in each cycle for a quarter of a multiprocessor. They are an A100's, which such models assume of every GPU.
_TENSOR_CORE_RATES = {"fp32": 256, "i32": 256, "fp16": 512, "bf16": 512, "i16": 512}
_TENSOR_CORE_RATES |= dict.fromkeys(["i8", "fp8e4nv", "fp8e4b15", "fp8e5"], 1024)
_SIMD_RATES = {"fp32": 32, "fp16": 64, "bf16": 64}


def _tflops(rates: dict[str, int], dtype: object, clock_khz: float, device: int | None) -> float:
    if dtype_name(dtype) not in rates:
        raise RuntimeError(f"no peak rate is known for {dtype}")
    quarters = 4 * driver.active.utils.get_device_properties(device)["multiprocessor_count"]
    return quarters * rates[dtype_name(dtype)] * clock_khz * 1e-9


def get_max_tensorcore_tflops(dtype: object, clock_rate: float, device: int | None = None) -> float:
    """`clock_rate` is in kHz."""
    return _tflops(_TENSOR_CORE_RATES, dtype, clock_rate, device)


def get_max_simd_tflops(dtype: object, clock_rate: float, device: int | None = None) -> float:
    """`clock_rate` is in kHz."""
    return _tflops(_SIMD_RATES, dtype, clock_rate, device)


def get_dram_gbps(device: int | None = None) -> float:
    """The peak bandwidth of a GPU's memory."""
    properties = driver.active.utils.get_device_properties(device)
    return 2 * properties["mem_clock_rate"] * properties["mem_bus_width"] / 8 / 1e6


def nvsmi(attrs: Sequence[str]) -> list[int]:
    """Asks nvidia-smi about GPU 0, as in `nvsmi(["clocks.max.sm"])`."""
    import subprocess

    command = ["nvidia-smi", "--id=0", f"--query-gpu={','.join(attrs)}", "--format=csv,noheader,nounits"]
    return [int(field) for field in subprocess.check_output(command, text=True).split(",")]
