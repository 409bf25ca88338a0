"""Decides whether two runs of a launch left the same values in memory, up to rounding."""

import re

import numpy as np
import torch
from conformance.differential.launches import tensors_in

ROUNDINGS = 4
"""How many units in the last place two right results may be apart, in the narrowest float that the kernel uses."""
LEAST_TOLERANCE = {torch.float64: 1e-9, torch.float32: 1e-4}
"""Sums in another order, and approximate instructions, lose more than a few units of these types."""
NARROW_IN_PTX = {r"\.bf16": torch.bfloat16, r"\.f16|\.tf32": torch.float16, r"\.f32": torch.float32}


def tolerance_of(dtype):
    """A float of one byte may be one value away."""
    return LEAST_TOLERANCE.get(dtype) or torch.finfo(dtype).eps * (ROUNDINGS if dtype.itemsize > 1 else 1)


def tolerance_for(ptx):
    narrowest = next((dtype for pattern, dtype in NARROW_IN_PTX.items() if re.search(pattern, ptx)), torch.float64)
    return tolerance_of(narrowest)


def values_of(data, dtype):
    whole = np.frombuffer(data, np.uint8)[: len(data) // dtype.itemsize * dtype.itemsize].copy()
    if not dtype.is_floating_point:
        return whole.view(f"{'i' if dtype.is_signed else 'u'}{dtype.itemsize}")
    return torch.from_numpy(whole).view(dtype).double().numpy()


def wrong_elements(got, expected, is_written, tolerance, least):
    """An error counts against the element's own size or the typical size of what was written, as sums cancel."""
    sizes = np.abs(expected[is_written & np.isfinite(expected) & (expected != 0)])
    typical = np.quantile(sizes, 0.75) if len(sizes) else 0
    with np.errstate(all="ignore"):
        allowed = np.where(np.isfinite(expected), tolerance * (np.abs(expected) + typical) + least, 0)
        is_close = np.abs(got - expected) <= allowed
    return ~(is_close | (got == expected) | (np.isnan(got) & np.isnan(expected)))


def difference(launch, got, expected, tolerance):
    """Describes the first storage that differs, or gives None. Both lists have the bytes of each storage."""
    for index, (ours, theirs) in enumerate(zip(got, expected, strict=True)):
        if np.array_equal(ours, theirs):
            continue
        name, dtype = argument_in(launch, index)
        dtype = dtype.to_real() if dtype.is_complex else dtype
        ours, theirs, before = (values_of(each, dtype) for each in (ours, theirs, launch.storages[index][: len(ours)]))
        if dtype.is_floating_point:
            limits = torch.finfo(dtype)
            allowed = max(tolerance, tolerance_of(dtype))
            # Either compiler may flush a subnormal float32, and a narrower subnormal has fewer digits.
            least = max(limits.tiny * limits.eps, limits.tiny if dtype.itemsize > 2 else 0, 1.2e-38)
            wrong = wrong_elements(ours, theirs, theirs != before, allowed, least)
        else:
            wrong = ours != theirs
        if wrong.any():
            first = int(wrong.argmax())
            return (
                f"{wrong.sum()} of {len(wrong)} elements of `{name}` ({str(dtype).removeprefix('torch.')}) differ: "
                f"[{first}] is {ours[first]:.9g}, not {theirs[first]:.9g}"
            )
    return None


def argument_in(launch, storage):
    """The name and dtype of the first argument that points into a storage."""
    found = ((name, each) for name, value in launch.arguments.items() for each in tensors_in(value))
    return next((name, tensor.dtype) for name, tensor in found if tensor.storage == storage)
