"""Writes a random valid case from a seed."""

import contextlib
import math

from fuzz.generator import assembly, compute, control, dots, indexing, memory, slices, tiled
from fuzz.generator.dot_webs import dot_web_loop
from fuzz.generator.writer import Counter, Value, Writer

DEEPEST = 2


def some_value(writer, needs_axes):
    found = writer.find(lambda each: each.shape or not needs_axes)
    if found and writer.chance(0.9):
        return found
    return writer.keep(compute.fresh(writer, writer.shape(), writer.dtype()))


def store_unused(writer, values):
    for value in values:
        if not value.is_used:
            memory.store(writer, value)


def carried_values(writer):
    """New names for a loop or a branch to assign to."""
    carried = []
    for _ in range(writer.randint(1, 2)):
        value = writer.keep(compute.numeric(writer, some_value(writer, needs_axes=False)))
        value.bound = max(value.bound, 12) if value.dtype.is_float else math.inf
        carried.append(value)
    return carried


def write_body(writer, carried):
    known = len(writer.values)
    write_statements(writer, writer.randint(1, 4))
    updates = []
    for target in carried:
        update = compute.partner(writer, target.shape, target.dtype)
        if not target.dtype.is_float and writer.chance(0.6):
            update = Value(f"{target} {writer.choice(['+', '^', '* 3 +'])} {update}", target.shape, target.dtype)
        updates.append(str(writer.tame(update, target.bound)))
    store_unused(writer, writer.values[known:])
    writer.emit(f"{', '.join(target.text for target in carried)} = {', '.join(updates)}")


def write_loop(writer):
    carried = carried_values(writer)
    with control.loop(writer) as exits:
        if exits and writer.oddity(0.2):
            writer.loop.first = None  # A pointer that follows the loop would miss its step at a `continue`.
            write_body(writer, carried)
            with writer.body(f"if {control.scalar_condition(writer)}:"):
                writer.emit(writer.choice(exits))
        write_body(writer, carried)
    for value in carried:
        value.is_used = False


def write_branch(writer):
    carried = carried_values(writer)
    with writer.body(f"if {control.scalar_condition(writer)}:"):
        write_body(writer, carried)
    if writer.chance(0.5):
        with writer.body("else:"):
            write_body(writer, carried)
    for value in carried:
        value.is_used = False


def write_early_return(writer):
    with writer.body(f"if tl.program_id(0) == {writer.number(writer.randint(1, 2))}:"):
        writer.emit("return")


def write_persistent_matmul(writer):
    """One program makes several tiles, each with its own loop and epilogue."""
    with control.loop(writer):
        writer.choice([dots.matmul_loop, dots.matmul_loop, dots.attention_loop, dot_web_loop])(writer)
        write_statements(writer, writer.randint(0, 1))
        if writer.chance(0.2):
            memory.synchronise(writer)
        store_unused(writer, list(writer.values))


def write_long_rows(writer):
    """Hundreds of elements for each thread, which are reduced, stored and used again."""
    writer.num_warps = writer.choice([1, 1, 2])
    rows = writer.choice([(), (), (1,), (2,), (8,)])
    shape = (*rows, 8192 * writer.num_warps // math.prod(rows))
    with control.loop(writer) if writer.chance(0.2) else contextlib.nullcontext():
        known = len(writer.values)
        memory.load(writer, shape, writer.dtype())
        writes = {**compute.FOR_ANY_RANK, compute.reduce: 8, compute.combine_pairs: 1, memory.store: 3}
        for _ in range(writer.randint(1, 4)):
            write = writer.pick({**writes, memory.update_in_place: 1})
            write(writer, writer.find(lambda each: each.shape == shape))
        store_unused(writer, writer.values[known:])
        del writer.values[known:]


def write_statements(writer, count):
    for_any_rank = {**compute.FOR_ANY_RANK, memory.store: 1, memory.tally: 1.5, memory.exchange: 1.5}
    for_any_rank[memory.update_in_place] = 1.5
    for_tiles = {
        **compute.FOR_TILES,
        **assembly.STATEMENTS,
        memory.round_trip: 1,
        memory.slide: 4 if writer.loop else 0.3,
        memory.move_rows: 1.5,
        indexing.load_anywhere: 6,
        dots.dot: 3,
        **(slices.STATEMENTS if writer.is_odd else {}),
    }
    standalone = {write_loop: 3, write_branch: 2, dots.matmul_loop: 0.3} if writer.depth < DEEPEST else {}
    standalone[memory.synchronise] = 1
    if writer.depth == 0:
        standalone[write_early_return] = 0.3
    for _ in range(count):
        write = writer.pick({**for_any_rank, **for_tiles, **standalone})
        if write in standalone:
            write(writer)
        else:
            write(writer, some_value(writer, needs_axes=write in for_tiles))


def generate(seed):
    """The text of a case."""
    writer = Writer(seed)
    if writer.chance(0.06):
        grid = writer.pick({tiled.tiled_product: 3, tiled.tiled_attention: 1})(writer)
        return writer.text(grid, writer.choice([1, 2, 3, 3, 4, 4, 5]))
    grid = writer.choice([(1,), (2,), (2,), (3,), (2, 2), (1, 2, 2)])
    writer.counters = [Counter(f"tl.program_id({axis})", extent) for axis, extent in enumerate(grid)]
    if writer.chance(0.15):
        with writer.body(f"if tl.program_id(0) >= {writer.number(grid[0])}:"):
            writer.emit("return")
        grid = (grid[0] + writer.randint(1, 3), *grid[1:])
    openings = {dots.matmul_loop: 4, dots.attention_loop: 2, dot_web_loop: 4, write_persistent_matmul: 1}
    openings |= {dots.scaled_loop: 1, write_long_rows: 1}
    opening = writer.pick({None: 4 if writer.is_tidy else 30, **openings})
    if opening:
        opening(writer)
        if writer.chance(0.15):
            memory.synchronise(writer)
    write_statements(writer, writer.choice([0, 0, 1, 2, 3]) if opening else writer.randint(1, 9))
    store_unused(writer, list(writer.values))
    return writer.text(grid, writer.randint(1, 4))
