"""NumPy's basic indexing, to read and to assign."""

import math

from fuzz.generator import compute


def _run_time(writer, limit):
    """An integer below `limit`."""
    counter = f"tl.cast({writer.choice(writer.counters).text}, tl.int32)"
    return f"({counter} * {writer.randint(1, 9)} + {writer.number(writer.randint(0, 40))}) % {limit}"


def _item(writer, extent):
    """The text of an index along one axis, and the extents that it leaves."""
    kind = writer.pick({"all": 5, "part": 5, "any": 3, "strided": 2, "integer": 2, "variable": 1, "window": 1})
    if kind == "all":
        return ":", [extent]
    if kind == "integer":
        return str(writer.randrange(-extent, extent)), []
    if kind == "variable":
        return _run_time(writer, extent) + writer.choice(["", "", f" - {extent}"]), []
    length = math.ceil(extent / writer.choice([2, 2, 3, 4]))
    if kind == "window":
        writer.emit(f"{(start := writer.name('i'))} = {_run_time(writer, extent - length + 1)}")
        step = writer.choice([1, 1, 2])
        return f"{start}:{start} + {length}:{step}", [math.ceil(length / step)]
    if kind == "part":
        start = writer.randrange(0, extent, length)
        bounds = start, start + length, None
    elif kind == "strided":
        bounds = writer.randrange(min(extent, 4)), None, writer.choice([2, 2, 3, 4])
    else:
        ends = [writer.choice([None, writer.randint(-extent - 1, extent + 1)]) for _ in range(2)]
        bounds = *ends, writer.choice([None, None, 2, -1, -3])
    if not (length := len(range(extent)[slice(*bounds)])):
        return "::-1", [extent]
    return ":".join("" if bound is None else str(bound) for bound in bounds), [length]


def _index(writer, shape):
    items = [_item(writer, extent) for extent in shape]
    if items[0][0] == ":" and writer.chance(0.5):
        items[0] = "...", items[0][1]
    if len(shape) < 4 and writer.chance(0.1):
        items.insert(writer.randint(0, len(items)), ("None", [1]))
    return f"[{', '.join(text for text, _ in items)}]", tuple(extent for _, extents in items for extent in extents)


def read(writer, value):
    index, shape = _index(writer, value.shape)
    return compute.reshaped(writer, f"{value}{index}", value, shape)


def assign(writer, value):
    value = compute.numeric(writer, value)
    copy = compute.reshaped(writer, f"{value}[...]", value, value.shape)
    index, shape = _index(writer, value.shape)
    part = compute.partner(writer, shape, value.dtype, may_broadcast=True)
    adds = not value.dtype.is_float and writer.chance(0.3)
    writer.emit(f"{copy.text}{index} {'+=' if adds else '='} {part}")
    copy.bound = math.inf if adds else max(copy.bound, part.bound)
    return copy


def concatenate(writer, value):
    if value.size * 2 > writer.most_elements:
        return read(writer, value)
    value, axis, shape = compute.numeric(writer, value), writer.randrange(len(value.shape)), list(value.shape)
    shape[axis] = writer.choice([math.ceil(shape[axis] / 2), writer.randint(1, shape[axis]), shape[axis]])
    other = compute.partner(writer, tuple(shape), value.dtype)
    shape[axis] += value.shape[axis]
    sides = writer.sample([value, other], 2)
    text = f"tl.cat({sides[0]}, {sides[1]}, dim={axis})"
    return writer.define(text, shape, value.dtype, max(value.bound, other.bound))


STATEMENTS = {read: 14, assign: 10, concatenate: 4}
