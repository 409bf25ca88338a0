from collections.abc import Sequence
from typing import Any

from tilec._core.runtime import Executable

def run(
    executable: Executable, launch: Any, sampled: Sequence[int], drawn: Sequence[int]
) -> tuple[list[tuple[list[Any], dict[str, int]]], list[list[tuple[list[int], list[int], list[int]]]]]:
    """Runs the launch. Gives the cost at each place, and for each drawn program and tensor the runs of cells that are
    loaded, stored and masked off."""

def picture(launch: Any, index: int) -> tuple[int, int, int, int]:
    """For one of `launch.arguments`, the rows and columns of elements in its picture, and then those of cells."""

def nearest_cell(launch: Any, index: int, byte_offset: int) -> int: ...
def sources(executable: Executable) -> list[tuple[str, int, str]]:
    """The file, first line and text of each function that the kernel is made of."""

def as_shipped(launch: Any, keeps_assertions: bool, for_gpu: bool) -> Executable:
    """What the kernel would be had its launch not been intercepted."""

def launch_on_gpu(executable: Executable, launch: Any) -> None: ...
