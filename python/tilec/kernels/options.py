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
    """Accepted for any power of 2. A program always runs as one block, which computes the same."""
    maxnreg: int | None = None
    enable_fp_fusion: bool = True
    launch_cooperative_grid: bool = False
    debug: bool = False
    sanitize_overflow: bool = True
    default_dot_input_precision: str | None = None
    ir_override: str | None = None
    ptx_options: str | None = None
    enable_reflect_ftz: bool = True


IGNORED_OPTIONS = (
    "allowed_dot_input_precisions",
    "arch",
    "backend_name",
    "deprecated_fp8_dot_operand_dtypes",
    "extern_libs",
    "instrumentation_mode",
    "launch_pdl",
    "max_num_imprecise_acc_default",
    "ptx_version",
    "supported_fp8_dtypes",
    "warp_size",
)
"""Triton's options that steer parts of its own compiler, or only let launches overlap."""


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
    for name in ("num_warps", "num_stages", "num_ctas", "maxnreg"):
        if name in values:
            values[name] = small_integer(name, values[name])
    values["debug"] = bool(values["debug"] or knobs.runtime.debug)

    options = Options(**values)
    if options.num_ctas < 1 or options.num_ctas & (options.num_ctas - 1):
        raise LaunchError(f"num_ctas must be a power of 2, got {options.num_ctas}")
    if options.ir_override is not None:
        raise LaunchError("ir_override is not supported: tilec's stages are not Triton's")
    return options
