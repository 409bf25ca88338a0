"""The snippets of inline assembly that are generated, and what each does."""

import numpy as np

from fuzz.dtypes import I8
from fuzz.reference import memory
from fuzz.reference.tile import Tile, require

__all__ = ["inline_asm_elementwise"]

INVERT = "not.b32 $0, $1;"
REVERSE = "prmt.b32 $0, $1, 0, 0x0123;"
SHUFFLE = "shfl.sync.bfly.b32 $0, $1, $2, 31, -1;"
OVERWRITE = "shr.u32 $1, $1, 1; mov.b32 $0, $1;"
ADD = "mov.b32 $0, 0; @$3 atom.global.add.u32 $0, [$1], $2;"


def inline_asm_elementwise(text, constraints, operands, dtype, is_pure, pack):
    value = operands[0]
    if text == ADD:
        require(value.offsets.size > 1 and value.memory.dtype == dtype == operands[1].dtype, "every thread runs it")
        return memory.atomic_add(*operands)
    if text == OVERWRITE:
        require(value.dtype in (I8, dtype), "the operand does not fit")
        return Tile(value.data.astype(np.int64) % 256**value.dtype.size >> 1, dtype)
    require(value.dtype == dtype and value.data.size % pack == 0, "a pack is incomplete")
    if text == INVERT:
        return ~value
    require(len(value.shape) == 1 and (text == REVERSE or value.shape == (32,)), "the layout is open")
    return Tile(value.data[np.arange(value.data.size) ^ (3 if text == REVERSE else operands[1])], dtype)
