"""Inline assembly whose result depends on how its elements are dealt out to threads."""

import math

from fuzz.dtypes import I8, I32
from fuzz.generator import memory
from fuzz.reference import assembly as snippets


def in_packs(writer, value):
    """On four bytes at a time, which it keeps apart or mixes."""
    if value.size % 4:
        return
    snippet, operand = snippets.INVERT, str(writer.cast(value, I8))
    if writer.chance(0.5):
        snippet, operand = snippets.REVERSE, f"tl.reshape({operand}, ({value.size},))"
    text = f"tl.inline_asm_elementwise({snippet!r}, '=r,r', [{operand}], tl.int8, True, 4)"
    writer.define(f"tl.reshape({text}, {value.shape})", value.shape, I8)


def across_lanes(writer, value):
    """A shuffle of 32 sums, which are in whatever layout the reduction leaves."""
    if value.size % 32:
        return
    axis = writer.choice([0, 1])
    shape = (32, value.size // 32) if axis else (value.size // 32, 32)
    sums = f"tl.sum(tl.reshape({writer.cast(value, I32)}, {shape}), {axis})"
    operands = f"[{sums}, {writer.choice([1, 2, 5, 16, 31])}]"
    writer.define(
        f"tl.inline_asm_elementwise({snippets.SHUFFLE!r}, '=r,r,r', {operands}, tl.int32, True, 1)", (32,), I32
    )


def overwriting(writer, value):
    operand = writer.cast(value, writer.choice([I8, I32]))
    text = f"tl.inline_asm_elementwise({snippets.OVERWRITE!r}, '=r,r', [{operand}], tl.int32, True, 1)"
    writer.define(text, value.shape, I32)


def updating(writer, value):
    """An atomic that must run once for each element, and in order with the program's other accesses."""
    if value.size == 1 or value.size.bit_count() != 1:
        return
    is_own = writer.chance(0.5)
    pointers, mask = memory.Tensor(writer, value.shape, I32, "output" if is_own else "tally", "pointer").pointers()
    operands = f"[{pointers}, {writer.cast(value, I32)}, {mask or 'tl.full((), 1, tl.int1)'}]"
    text = f"tl.inline_asm_elementwise({snippets.ADD!r}, '=r,l,r,b', {operands}, tl.int32, False, 1)"
    if not is_own:
        writer.emit(text)
        return
    for _ in range(writer.randint(1, 2)):
        writer.define(text, value.shape, I32, math.inf)
    if writer.chance(0.5):
        writer.define(f"tl.load({pointers}, {mask})", value.shape, I32, math.inf)


STATEMENTS = {in_packs: 1, across_lanes: 1, overwriting: 0.3, updating: 0.7}
