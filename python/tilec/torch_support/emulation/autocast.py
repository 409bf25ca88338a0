"""`torch.autocast("cuda")` for emulated tensors.

PyTorch keeps the setting as usual, but applies it only to real GPU tensors. So the CPU's autocast is switched on around
each call, except of the operators that a GPU treats otherwise. Their arguments are cast here.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_any_only, tree_map_only

_LOWERED = frozenset("addmv addr mv convolution chain_matmul linalg_multi_dot einsum".split())  # noqa: SIM905
_PROMOTED = frozenset(
    "addcdiv addcmul atan2 bilinear cross dot vdot grid_sample index_put tensordot scatter_add".split()  # noqa: SIM905
)
_IN_FLOAT32 = frozenset(
    """acos asin cosh erfinv exp expm1 log log10 log1p log2 reciprocal rsqrt sinh tan pow __pow__ __rpow__ __rdiv__
    __rtruediv__ softplus layer_norm native_layer_norm group_norm norm linalg_norm linalg_vector_norm
    linalg_matrix_norm normalize cosine_similarity dist pdist cdist renorm interpolate logsumexp softmax log_softmax
    softmin sum prod cumsum cumprod""".split()  # noqa: SIM905
)


@functools.cache
def _is_autocast(name: str, device: str) -> bool:
    return f"aten::{name}" in torch._C._dispatch_get_registrations_for_dispatch_key(f"Autocast{device}")


def _argument_type(name: str, arguments: Any) -> torch.dtype | None:
    if name in _LOWERED:
        return torch.get_autocast_dtype("cuda")
    is_mixed = name in _PROMOTED and tree_any_only(torch.Tensor, lambda each: each.dtype == torch.float32, arguments)
    # Releases of PyTorch differ on this one.
    is_raised = _is_autocast(name, "CUDA") if name == "rms_norm" else name in _IN_FLOAT32
    return torch.float32 if is_mixed or is_raised else None


def _cast(dtype: torch.dtype, tensor: torch.Tensor) -> torch.Tensor:
    is_eligible = tensor.dtype in (torch.float16, torch.bfloat16, torch.float32)
    return torch._C.TensorBase.to(tensor, dtype) if is_eligible else tensor


def call(func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Calls a function whose tensors are on an emulated GPU."""
    name = getattr(func, "__name__", "")
    if not torch.is_autocast_enabled("cuda") or kwargs.get("out") is not None:
        return func(*args, **kwargs)
    if dtype := _argument_type(name, (args, kwargs)):
        args, kwargs = tree_map_only(torch.Tensor, functools.partial(_cast, dtype), (args, kwargs))
    if dtype or name in _PROMOTED or name == "pad" or (_is_autocast(name, "CPU") and not _is_autocast(name, "CUDA")):
        return func(*args, **kwargs)
    with torch.autocast("cpu", torch.get_autocast_dtype("cuda")):
        return func(*args, **kwargs)
