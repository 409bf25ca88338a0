import triton
import triton.language as tl


@triton.jit
def block_of(axis: tl.constexpr, SIZE: tl.constexpr):
    """The indices that this program covers on one axis."""
    return tl.program_id(axis) * SIZE + tl.arange(0, SIZE)
