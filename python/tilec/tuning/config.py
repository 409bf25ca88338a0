"""One choice that the autotuner may make."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

_OPTIONS = ("num_warps", "num_ctas", "num_stages", "maxnreg")


class Config:
    """Values for a kernel's tunable parameters, and launch options to go with them.

    `pre_hook` is called with all the arguments, by name, before every launch that uses this config.
    """

    def __init__(
        self,
        kwargs: dict[str, Any],
        num_warps: int | None = 4,
        num_stages: int | None = 3,
        num_ctas: int | None = 1,
        maxnreg: int | None = None,
        pre_hook: Callable[[dict[str, Any]], object] | None = None,
        ir_override: str | None = None,
    ) -> None:
        if ir_override is not None:
            raise ValueError("ir_override is not supported: tilec's stages are not Triton's")
        self.kwargs = kwargs
        self.num_warps = num_warps
        self.num_ctas = num_ctas
        self.num_stages = num_stages
        self.maxnreg = maxnreg
        self.pre_hook = pre_hook
        self.ir_override = None

    def all_kwargs(self) -> dict[str, Any]:
        """The keywords that a launch with this config gets."""
        return {**self.kwargs, **{name: value for name in _OPTIONS if (value := getattr(self, name)) is not None}}

    def __str__(self) -> str:
        options = {name: getattr(self, name) for name in _OPTIONS}
        return ", ".join(f"{name}: {value}" for name, value in (*self.kwargs.items(), *options.items()))

    def __repr__(self) -> str:
        return f"Config({self})"

    def _identity(self) -> tuple[Any, ...]:
        return (*self.all_kwargs().items(), self.pre_hook)

    def __hash__(self) -> int:
        return hash(self._identity())

    def __eq__(self, other: object) -> bool:
        return self._identity() == other._identity() if isinstance(other, Config) else NotImplemented
