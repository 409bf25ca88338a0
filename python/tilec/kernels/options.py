"""The keywords that a launch takes besides the kernel's parameters."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

from tilec import knobs
from tilec.errors import LaunchError


class Options(NamedTuple):
    num_warps: int = 4
    num_stages: int = 3
    num_ctas: int = 1
    """How many blocks share each program, if its dots can be split by columns. Otherwise one computes the same."""
    maxnreg: int | None = None
    enable_fp_fusion: bool = True
    launch_cooperative_grid: bool = False
    debug: bool = False
    sanitize_overflow: bool = True
    default_dot_input_precision: str | None = None
    ir_override: str | None = None
    ptx_options: str | None = None
    enable_reflect_ftz: bool = True
    launch_pdl: bool = False
    min_shared_mem: int | None = None
    instrumentation_mode: str = ""


IGNORED_OPTIONS: dict[str, Any] = {
    "allowed_dot_input_precisions": ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6"),
    "arch": None,
    "backend_name": "cuda",
    "clc": False,
    "deprecated_fp8_dot_operand_dtypes": (),
    "extern_libs": None,
    "fpsan_homomorphic_casts": False,
    "max_num_imprecise_acc_default": None,
    "ptx_version": None,
    "sched4reg": False,
    "supported_fp8_dtypes": ("fp8e4b15", "fp8e4nv", "fp8e5"),
    "warp_size": 32,
}
"""Triton's options that steer parts of its own compiler and change no result, with their defaults."""


def small_integer(name: str, value: Any) -> int:
    if not hasattr(value, "__index__") or abs(operator.index(value)) >= 2**31:
        raise LaunchError(f"{name} must be a small integer, got {value!r}")
    return operator.index(value)


def parse_options(given: Mapping[str, Any], debug: bool | None = None) -> Options:
    """Fills in what a launch leaves out or gives as None. `debug` is the jit function's own setting."""
    values = {"enable_fp_fusion": knobs.language.default_fp_fusion, "debug": debug}
    for name in Options._fields:
        if (value := getattr(given.get(name), "value", given.get(name))) is not None:
            values[name] = value
    for name in ("num_warps", "num_stages", "num_ctas", "maxnreg", "min_shared_mem"):
        if name in values:
            values[name] = small_integer(name, values[name])
    values["debug"] = bool(values["debug"] or knobs.runtime.debug)

    options = Options(**values)
    if options.num_ctas < 1 or options.num_ctas & (options.num_ctas - 1):
        raise LaunchError(f"num_ctas must be a power of 2, got {options.num_ctas}")
    if options.ir_override is not None:
        raise LaunchError("ir_override is not supported: tilec's stages are not Triton's")
    if mode := options.instrumentation_mode or knobs.compilation.instrumentation_mode:
        raise LaunchError(
            f"the instrumentation mode {mode!r} is Triton's own\n  help: use `tilec check` or `tilec profile`"
        )
    return options
