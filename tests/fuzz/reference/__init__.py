"""Enough of `triton.language`, written with NumPy, to run generated kernels as ordinary Python.

It shares no code with tilec. It raises `Invalid` for a kernel that has more than one right answer: one that races,
leaves its buffers, or has a float result that depends on fusing or on the order of a sum. So every comparison is exact,
and the shrinker may try any edit.
"""

import types

from fuzz import dtypes
from fuzz.reference import assembly, memory, operations
from fuzz.reference.tile import Invalid

__all__ = ["Invalid", "language"]

language = types.SimpleNamespace(
    **dtypes.BY_NAME,
    **{name: getattr(module, name) for module in (assembly, memory, operations) for name in module.__all__},
)
