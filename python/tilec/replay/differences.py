"""Decides whether two runs of a launch left the same values in memory, up to rounding."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import torch

_ROUNDINGS = 4
"""How many units in the last place two right results may be apart, in the narrowest float that the kernel uses."""
_LEAST_TOLERANCE = {torch.float64: 1e-9, torch.float32: 1e-4}
"""Sums in another order, and approximate instructions, lose more than a few units of these types."""
_RARE = 100_000
_NARROW_IN_PTX = {r"\.bf16": torch.bfloat16, r"\.f16|\.tf32": torch.float16, r"\.f32": torch.float32}


class Difference(NamedTuple):
    largest: float
    """For floats, relative to the element or to the typical one. For integers, absolute."""
    fault: str | None
    """Set if rounding does not explain it."""


def _tolerance_of(dtype: Any) -> float:
    """A float of one byte may be one value away."""
    return _LEAST_TOLERANCE.get(dtype) or float(torch.finfo(dtype).eps * (_ROUNDINGS if dtype.itemsize > 1 else 1))


def tolerance_for(ptx: str) -> float:
    return _tolerance_of(next((dtype for text, dtype in _NARROW_IN_PTX.items() if re.search(text, ptx)), torch.float64))


def _float_errors(got: Any, expected: Any, written: Any, dtype: Any, typical: float = 0.75) -> Any:
    """An error counts against the element's own size or the typical size of what was written, as sums cancel."""
    sizes = written[:: len(written) // 65536 + 1].double().abs()
    sizes = sizes[sizes.isfinite() & (sizes != 0)]
    limits = torch.finfo(dtype)
    # Either compiler may flush a subnormal float32, and a narrower subnormal has fewer digits.
    least = max(limits.tiny * limits.eps, limits.tiny if dtype.itemsize > 2 else 0, 1.2e-38)
    errors = ((got - expected).abs() - least).clamp(min=0) / (
        expected.abs() + (sizes.quantile(typical) if len(sizes) else 0)
    )
    is_same = (got == expected) | (got.isnan() & expected.isnan()) | ((got - expected).abs() <= least)
    return torch.where(is_same, 0, errors.nan_to_num(torch.inf, torch.inf))


def difference(got: Any, expected: Any, before: Any, dtype: Any, tolerance: float, rounds: bool = False) -> Difference:
    """Takes tensors of bytes. If the kernel `rounds` floats to integers, a few of those may be one apart."""
    if torch.equal(got, expected):
        return Difference(0.0, None)
    dtype = dtype.to_real() if dtype.is_complex else dtype
    bits = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[dtype.itemsize]
    got, expected, before = (
        each[: len(got) // bits.itemsize * bits.itemsize].view(bits) for each in (got, expected, before)
    )
    places = (got != expected).nonzero()[:, 0]
    if len(places) == 0:
        return Difference(torch.inf, "the bytes after its last element differ")
    written = expected[expected != before]
    ours, theirs = got[places], expected[places]
    if dtype.is_floating_point:
        ours, theirs = ours.view(dtype).double(), theirs.view(dtype).double()
        errors, allowed = _float_errors(ours, theirs, written.view(dtype), dtype), max(tolerance, _tolerance_of(dtype))
        # Of millions of sums, a few cancel far below the size of their terms, which only the largest results show.
        if _RARE * int((errors > allowed).sum()) <= len(written):
            errors = _float_errors(ours, theirs, written.view(dtype), dtype, typical=1.0)
    else:
        errors, allowed = (ours - theirs).double().abs(), float(rounds and 50 * len(places) <= len(written))
    worst, wrong = int(errors.argmax()), int((errors > allowed).sum())
    values = f"[{int(places[worst])}] is {ours[worst].item():.9g}, not {theirs[worst].item():.9g}"
    fault = f"{wrong} of {len(got)} {str(dtype).removeprefix('torch.')} elements differ: {values}"
    return Difference(float(errors[worst]), fault if wrong else None)
