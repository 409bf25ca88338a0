"""Whole kernels with a program for each large tile, as people write matmul and attention.

These are what get masked edges, split programs, persistence and a producer warp. Each has, now and then, the twist that
would make one of those wrong.
"""

import math

from fuzz.case import Buffer

TILES = [
    (128, 128, 64, 8),
    (128, 256, 64, 8),
    (128, 128, 64, 4),
    (64, 128, 128, 4),
    (128, 64, 128, 8),
    (16, 128, 64, 4),
]
MARGIN = 32
"""How far before its first row, and past its last tile, each matrix goes on."""


def matrix(writer, rows, pitch, dtype="float16", role="input"):
    """The text of a pointer to row 0."""
    name = writer.argument("p", Buffer(dtype, (rows + 2 * MARGIN) * pitch, 2, role))
    return f"({name} + {MARGIN * pitch})"


def kept_inside(writer, index, limit):
    """The indices for a load, and its mask. The edge may come before the store's."""
    if writer.chance(0.1):
        limit = f"({limit} - 1)"
    forms = [
        f"{index} % {limit}",
        f"tl.where({index} < {limit}, {index}, 0)",
        f"tl.minimum({index}, tl.full((1,), {limit} - 1, tl.int32))",
    ]
    return (index, f"{index} < {limit}") if writer.chance(0.25) else (writer.choice(forms), None)


def choose_tile(writer, rows, columns):
    """Returns the grid, the lines that set `i` and `j`, and the header of the loop over tiles if there is one."""
    count = rows * columns
    style = writer.choice(["plane", "line", "line", "loop"])
    if style == "plane":
        return (rows, columns), ["i, j = tl.program_id(0), tl.program_id(1)"], None
    if style == "line":
        surplus = writer.randint(1, 2) if writer.chance(0.1) else 0
        lines = [f"if tl.program_id(0) >= {count}:", "    return"] * bool(surplus)
        return (count + surplus,), [*lines, f"i, j = tl.program_id(0) % {rows}, tl.program_id(0) // {rows}"], None
    step = writer.choice([count, 132, *[1, 2, 3] * (count < 10)])
    header = f"for tile in range(tl.program_id(0), {writer.number(count)}, {step}):"
    writer.emit(f"again = tl.program_id(0) - {step}")
    return (min(step, count),), [f"again += {step}", f"i, j = tile % {rows}, tile // {rows}"], header


def tiled_product(writer):
    height, width, depth, writer.num_warps = writer.choice(TILES)
    rows, columns = (writer.randint(67, 83), 2) if writer.chance(0.04) else writer.choices([1, 1, 2, 3], k=2)
    m = rows * height - writer.choice([0, 0, 1, height // 2, height - 2])
    n = columns * width - writer.choice([0, 0, 16, width - 16])
    k = max(writer.randint(0, 2 if rows > 3 else 6) * depth - writer.choice([0, 0, 16]), 0)
    sides = [writer.number(each) for each in (m, n, k)]
    pitch = -(-max(k, 1) // depth) * depth
    left, right = matrix(writer, rows * height, pitch), matrix(writer, columns * width, pitch)
    grid, lines, header = choose_tile(writer, rows, columns)

    before = writer.number(16) if writer.chance(0.1) else 0
    lines.append(f"m, n = i * {height} - {before} + tl.arange(0, {height}), j * {width} + tl.arange(0, {width})")
    lines.append(f"k, acc = tl.arange(0, {depth}), tl.zeros(({height}, {width}), tl.float32)")
    (m_read, m_mask), (n_read, n_mask) = kept_inside(writer, "m", sides[0]), kept_inside(writer, "n", sides[1])
    lines += [f"rows, columns = {m_read}, {n_read}", f"for k0 in range(0, {sides[2]}, {depth}):"]
    masks = [f" & ({mask}){spread}" if mask else "" for mask, spread in ((m_mask, "[:, None]"), (n_mask, "[None, :]"))]
    inside = f"k < {sides[2]} - k0"
    lines.append(
        f"    a = tl.load({left} + rows[:, None] * {pitch} + k0 + k[None, :], ({inside})[None, :]{masks[0]}, 0.0)"
    )
    lines.append(
        f"    b = tl.load({right} + columns[None, :] * {pitch} + k0 + k[:, None], ({inside})[:, None]{masks[1]}, 0.0)"
    )
    scale = f"tl.load({left} + rows * {pitch} + k0).to(tl.float32)[:, None]"
    if writer.chance(0.7):
        across = writer.pick({"j": 2, "columns[None, :]": 1, "rows[:, None] % 8": 1})
        scale += f" * tl.load({right} + {across} * {pitch} + k0).to(tl.float32)"
    lines.append(f"    acc += tl.dot(a, b) * {scale}" if writer.chance(0.3) else "    acc = tl.dot(a, b, acc)")
    endings = {"acc + 1": 6, f"acc + tl.load({right} + columns)[None, :].to(tl.float32)": 2}
    endings |= {"acc - tl.max(acc, 0)[None, :]": 1, "acc - tl.max(acc, 1)[:, None]": 1}
    lines.append(f"acc = {writer.pick(endings)}")

    if header and writer.chance(0.5):
        lines.append(f"m = again % {rows} * {height} - {before} + tl.arange(0, {height})")
    dtype = writer.choice(["float16", "float16", "float32"])
    out = matrix(writer, rows * height, columns * width, dtype, "output")
    # A lone program's tiles may overlap, and then the later one wins.
    shift = f" + j * -{width // 2}" if header and grid == (1,) and writer.chance(0.5) else ""
    places = f"{out} + m[:, None] * {columns * width} + n[None, :]{shift}"
    test = writer.pick({f"m[:, None] < {sides[0]}": 10, f"m[:, None] <= {sides[0]}": 1, "m[:, None] != 3": 1})
    mask = f"({test}) & (n[None, :] < {sides[1]})"
    if writer.chance(0.1):
        lines.append(f"acc += tl.load({places}, {mask}, 0.0).to(tl.float32)")
    lines.append(f"tl.store({places}, (acc.to(tl.int32) % 1024).to(tl.{dtype}), {mask})")
    if writer.chance(0.15):
        lines.insert(len(lines) - writer.randint(0, 1), f"tl.atomic_add({matrix(writer, 1, 1, 'int32', 'tally')}, 1)")
    writer.lines += [header, *("    " + line for line in lines)] if header else lines
    return grid


def tiled_attention(writer):
    """The softmax is replaced by arithmetic that is exact, and still rescales the sum in every trip."""
    height, writer.num_warps = writer.choice([(128, 8), (128, 8), (64, 4)])
    keys, width = writer.choice([64, 128, 128]), writer.odd(writer.choice([64, 128, 128])) // 16 * 16
    grid = writer.choice([(1,), (2,), (3,), (4,), (2, 3), (5, 1)])
    blocks = writer.randint(0, 6)
    q, k, v = (matrix(writer, rows, width) for rows in (math.prod(grid) * height, 8 * keys, 8 * keys))
    out = matrix(writer, math.prod(grid) * height, width, "float16", "output")
    writer.emit(f"m = (tl.program_id(1) * {grid[0]} + tl.program_id(0)) * {height} + tl.arange(0, {height})")
    writer.emit(f"d = tl.arange(0, {width})[None, :]")
    writer.emit(f"queries = tl.load({q} + m[:, None] * {width} + d)")
    writer.emit(f"acc, peak = tl.zeros(({height}, {width}), tl.float32), tl.zeros(({height},), tl.float32)")
    middle = writer.choice([writer.number(blocks), "tl.program_id(0)", "4 - tl.program_id(0)"])
    for first, last in [("0", middle), (middle, f"{middle} + {writer.randint(0, 2)}")][: writer.randint(1, 2)]:
        with writer.body(f"for block in range({first}, {last}):"):
            writer.emit(f"at = (block * {keys} + tl.arange(0, {keys}))[:, None] * {width} + d")
            writer.emit(f"scores = tl.dot(queries, tl.trans(tl.load({k} + at)))")
            writer.emit("higher = tl.maximum(peak, tl.max(scores, 1))")
            lines = ["acc *= tl.where(higher > peak, -1.0, 1.0)[:, None]"] * writer.chance(0.9)
            lines.append("weights = ((scores - higher[:, None]).to(tl.int32) % 8).to(tl.float16)")
            writer.lines += writer.sample(lines, len(lines))
            writer.emit(f"acc, peak = tl.dot(weights, tl.load({v} + at), acc), higher")
    writer.emit(
        f"tl.store({out} + m[:, None] * {width} + d, ((acc + peak[:, None]).to(tl.int32) % 1024).to(tl.float16))"
    )
    return grid
