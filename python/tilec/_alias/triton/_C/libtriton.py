"""`nvidia.cublas`, which Triton's tutorials compare their kernels with. Here PyTorch calls cuBLAS."""

from types import SimpleNamespace
from typing import Any


class CublasLt:
    def __init__(self, workspace: Any) -> None:
        """PyTorch has a workspace of its own."""

    def matmul(self, a: Any, b: Any, out: Any) -> None:
        """`out = a @ b.T`"""
        import torch

        if a.element_size() > 1:
            torch.matmul(a, b.T, out=out)
        else:
            one = torch.ones((), device=a.device)
            torch._scaled_mm(a, b.T, one, one, out_dtype=out.dtype, out=out)


nvidia = SimpleNamespace(cublas=SimpleNamespace(CublasLt=CublasLt))
