"""`torch.autocast("cuda")` for emulated tensors.

PyTorch keeps the setting as usual, but applies it only to real GPU tensors. The CPU's autocast lowers the same
operators, so it is switched on around each call. It raises fewer to float32, and those are made up for here.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

_IN_FLOAT32 = frozenset(
    """acos asin cosh erfinv exp expm1 log log10 log1p log2 reciprocal rsqrt sinh tan pow __pow__ __rpow__ __rdiv__
    __rtruediv__ softplus layer_norm group_norm rms_norm norm normalize cosine_similarity dist pdist cdist renorm
    logsumexp softmax log_softmax softmin sum prod cumsum cumprod""".split()  # noqa: SIM905
)


def _widen(value: Any) -> Any:
    is_narrow = isinstance(value, torch.Tensor) and value.dtype in (torch.float16, torch.bfloat16)
    return torch._C.TensorBase.float(value) if is_narrow else value


def call(func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Calls a function whose tensors are on an emulated GPU."""
    if not torch.is_autocast_enabled("cuda"):
        return func(*args, **kwargs)
    if getattr(func, "__name__", None) in _IN_FLOAT32 and kwargs.get("out") is None:
        args, kwargs = map(_widen, args), {name: _widen(value) for name, value in kwargs.items()}
    with torch.autocast("cpu", torch.get_autocast_dtype("cuda")):
        return func(*args, **kwargs)
