from collections.abc import Sequence

class Module:
    def __init__(self, ptx: str) -> None: ...
    def entries(self) -> list[str]: ...
    def parameter_sizes(self, entry: str) -> list[int]: ...
    def run(
        self,
        entry: str,
        grid: Sequence[int],
        block: Sequence[int],
        shared_bytes: int,
        parameters: Sequence[bytes],
        memory: Sequence[tuple[int, int, str]],
        threads: int = 0,
    ) -> str:
        """Runs a kernel that may touch `memory` (address, size and name), and returns what it prints."""

def encode_tiled(
    element: int,
    address: int,
    extents: Sequence[int],
    byte_strides: Sequence[int],
    box: Sequence[int],
    swizzle_bytes: int = 0,
    fill_nan: bool = False,
) -> bytes:
    """As cuTensorMapEncodeTiled: `element` is a CUtensorMapDataType, and lists run from the innermost axis out."""

def take_blackwell_forms() -> list[str]:
    """The shapes, types and swizzles of Blackwell's instructions that have run since the last call."""
