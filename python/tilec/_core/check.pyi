import enum
from collections.abc import Callable
from typing import Any

from tilec._core.runtime import Executable

POISON: int

class Undo(enum.Enum):
    NONE = 0
    OUTSIDE_ARGUMENTS = 1
    ALL = 2

class Difference:
    largest: float
    index: int
    first: float
    second: float
    magnitude: float
    of_totals: float

class Options:
    def __init__(
        self, undo: Undo, index_overflow: bool, races: bool, masked_lanes: bool, division_by_zero: bool, nans: bool
    ) -> None: ...

def sanitize(executable: Executable, launch: Any, options: Options, found: list[dict[str, Any]]) -> None:
    """Runs the launch and appends its findings to `found`, even if it is interrupted."""

def simulate(executable: Executable, launch: Any, found: list[dict[str, Any]]) -> bool:
    """The same for a thread-level kernel. Gives whether it ran to its end, and was not stopped by the last finding."""

def prove(
    executable: Executable, launch: Any, solve: Callable[[str], tuple[bool | None, dict[str, int]]]
) -> list[tuple[str, list[Any], str, dict[str, Any] | None]]:
    """For each access: what it is, its place and those of its callers, the verdict, and a finding if it is violated."""

def fill_with_poison(address: int, size: int) -> None: ...
def difference(first: bytes, second: bytes, element: str) -> Difference: ...
def inline_accesses(executable: Executable) -> list[list[Any]]: ...
def element_of(executable: Executable, parameter: int) -> str: ...
def has_atomics(executable: Executable) -> bool: ...
def is_untouched(address: int, size: int) -> bool: ...
