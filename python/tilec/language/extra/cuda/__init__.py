"""What only NVIDIA's GPUs have."""

from __future__ import annotations

from ..._values import library_function_in
from . import libdevice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = [
    "gdc_launch_dependents", "gdc_wait", "globaltimer", "libdevice", "num_threads", "num_warps", "smid",
]  # fmt: skip


@library_function_in("extra.cuda")
def globaltimer() -> Any:
    """The device's clock, in nanoseconds."""


@library_function_in("extra.cuda")
def smid() -> Any:
    """The multiprocessor that runs this program."""


@library_function_in("extra.cuda")
def num_warps() -> Any:
    """The launch's `num_warps`, as a constexpr."""


@library_function_in("extra.cuda")
def num_threads() -> Any:
    """32 times `num_warps`, as a constexpr."""


@library_function_in("extra.cuda")
def gdc_wait() -> Any:
    """Waits until the kernel before this one has finished. With `launch_pdl=True`, this one may have started early."""


@library_function_in("extra.cuda")
def gdc_launch_dependents() -> Any:
    """Lets the next kernel start early, once every program has called this or ended."""
