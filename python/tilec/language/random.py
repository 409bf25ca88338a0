"""Counter-based random numbers: each depends only on the seed and the offset."""

from __future__ import annotations

from ._values import library_function

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = [
    "pair_uniform_to_normal", "philox", "philox_impl", "rand", "rand4x", "randint", "randint4x", "randn", "randn4x",
    "uint_to_uniform_float",
]  # fmt: skip


@library_function
def philox(seed: Any, c0: Any, c1: Any, c2: Any, c3: Any, n_rounds: Any = 10) -> Any:
    """Four random words from four counters of 32 or 64 bits."""


@library_function
def philox_impl(c0: Any, c1: Any, c2: Any, c3: Any, k0: Any, k1: Any, n_rounds: Any = 10) -> Any:
    """The Philox rounds, on unsigned counters and keys."""


@library_function
def randint(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    """One random uint32 for each offset."""


@library_function
def randint4x(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    """Four random uint32 tiles, for the price of one."""


@library_function
def rand(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    """One fp32 in [0, 1) for each offset."""


@library_function
def rand4x(seed: Any, offsets: Any, n_rounds: Any = 10) -> Any:
    """Four uniform tiles, for the price of one."""


@library_function
def randn(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    """One standard normal fp32 for each offset."""


@library_function
def randn4x(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    """Four standard normal tiles."""


@library_function
def uint_to_uniform_float(x: Any) -> Any:
    """Maps random integers to fp32 in [0, 1)."""


@library_function
def pair_uniform_to_normal(u1: Any, u2: Any) -> Any:
    """Two standard normal values from two uniform ones."""
