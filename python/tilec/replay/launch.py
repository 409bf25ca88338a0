"""One launch with a copy of its memory. On disk it is a folder: the description, and a file for each region."""

from __future__ import annotations

import dataclasses
import pickle
from pathlib import Path
from typing import Any, NamedTuple

from tilec.memory.views import View

VERSION = 1
ALIGNMENT = 1024
"""A copy of a region starts as far past a multiple of this as the region did."""


class Region(NamedTuple):
    """Storages that touch one another."""

    address: int
    size: int


class Pointer(NamedTuple):
    view: View
    dtype: str
    """As a signature spells it."""


class Descriptor(NamedTuple):
    base: Pointer
    fields: tuple[Any, ...]
    ragged_dim: int | None = None
    """Each compiler has its own form of a ragged descriptor."""


class Address(NamedTuple):
    """An integer that points into a region."""

    value: int


class Frozen(NamedTuple):
    """A value that belongs to a compiler, such as a function or a dtype."""

    data: bytes


@dataclasses.dataclass
class Launch:
    name: str
    kernel: Frozen
    grid: tuple[int, ...]
    arguments: dict[str, Any]
    """By name, with the launch's options."""
    regions: list[Region]
    tables: list[int]
    """The address of each 64-bit word of memory that points into a region."""
    targets: list[Pointer]
    """The tensors that those words point into."""
    is_tuned: bool
    version: int = VERSION

    def save(self, folder: Path) -> None:
        (folder / "launch.pickle").write_bytes(pickle.dumps(self))

    @staticmethod
    def load(folder: Path) -> Launch:
        launch: Launch = pickle.loads((folder / "launch.pickle").read_bytes())
        if launch.version != VERSION:
            raise ValueError(f"{folder} holds a launch of version {launch.version}, and this tilec reads {VERSION}")
        return launch

    def pointers(self) -> list[tuple[str, Pointer]]:
        """Each with the name of its parameter."""

        def within(value: Any) -> list[Pointer]:
            if isinstance(value, Pointer):
                return [value]
            return [each for member in value for each in within(member)] if isinstance(value, tuple) else []

        named = [(name, each) for name, value in self.arguments.items() for each in within(value)]
        return named + [("a tensor in a table of addresses", each) for each in self.targets]
