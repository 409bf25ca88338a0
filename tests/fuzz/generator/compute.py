"""Statements that make one value from others. Each takes the writer and a value to build on."""

import math

from fuzz.dtypes import BF16, BOOL, F32, FP8, I32, I64, INTEGERS, U32
from fuzz.generator import memory
from fuzz.generator.writer import Value, along, capacity

COMBINERS = {
    # Each commutes, or is for scans only.
    "add_and_max": "def add_and_max(a0, b0, a1, b1):\n    return a0 + a1, tl.where(b0 > b1, b0, b1)\n",
    "least_pair": (
        "def least_pair(a0, b0, a1, b1):\n    first = (a0 < a1) | ((a0 == a1) & (b0 < b1))\n"
        "    return tl.where(first, a0, a1), tl.where(first, b0, b1)\n"
    ),
    "compose": "def compose(a0, b0, a1, b1):\n    return a0 * a1, b0 * a1 + b1\n",
    "last_marked": "def last_marked(a0, b0, a1, b1):\n    return a0 | a1, tl.where(a1 != 0, b1, b0)\n",
}


def indices(writer, shape):
    """A tile made from aranges and scalars alone."""
    rank, terms, bound = len(shape), [], 0
    for axis, length in enumerate(shape):
        start, factor = writer.choice([0, 0, 0, 3, 16]), writer.choice([1, 1, 2, 3, 16, -1])
        terms.append(f"{along(f'tl.arange({start}, {start + length})', axis, rank)} * {factor}")
        bound += (start + length) * abs(factor)
    scalars = [counter.text for counter in writer.counters] + [
        "tl.num_programs(0)",
        writer.number(writer.randint(-9, 48)),
    ]
    terms.append(f"tl.cast({writer.choice(scalars)}, tl.int32)")
    return writer.define(" + ".join(terms), shape, I32, bound + 48)


def fresh(writer, shape, dtype):
    kind = writer.pick({"load": 6, "indices": 2, "constant": 0.5})
    if kind == "load":
        return memory.load(writer, shape, dtype)
    if kind == "indices":
        return writer.cast(indices(writer, shape), dtype)
    return writer.cast(Value(f"tl.full({shape}, {writer.randint(0, 3)}, tl.int32)", shape, I32, 3), dtype)


def fits(inner, shape):
    """Whether `inner` broadcasts to `shape`."""
    return len(inner) <= len(shape) and all(a in (1, b) for a, b in zip(inner[::-1], shape[::-1], strict=False))


def partner(writer, shape, dtype=None, may_broadcast=False):
    """A value of this shape, old or new."""
    found = writer.find(lambda each: fits(each.shape, shape) if may_broadcast else each.shape == shape)
    if found and writer.chance(0.7):
        return writer.cast(found, dtype or found.dtype)
    if may_broadcast and writer.chance(0.4):
        shape = tuple(writer.choice([1, length]) for length in shape) if writer.chance(0.8) else ()
    return fresh(writer, shape, dtype or writer.dtype())


def numeric(writer, value):
    return writer.cast(value, writer.dtype()) if value.dtype in (BOOL, *FP8) or writer.chance(0.1) else value


def condition(writer, value):
    if value.dtype == BOOL:
        return value
    value = numeric(writer, value)
    other = (
        partner(writer, value.shape, value.dtype, may_broadcast=True) if writer.chance(0.6) else writer.randint(0, 2)
    )
    return Value(f"({value} {writer.choice(['<', '<=', '>', '>=', '==', '!='])} {other})", value.shape, BOOL, 1)


def compare(writer, value):
    result = condition(writer, value)
    if value.dtype == BOOL:
        other = condition(writer, partner(writer, value.shape, may_broadcast=True))
        result = Value(f"{writer.choice(['', '~'])}{value} {writer.choice('&|^')} {other}", value.shape, BOOL)
    return writer.keep(result)


def arithmetic(writer, value):
    left = numeric(writer, value)
    dtype, operator = left.dtype, writer.choice("++-**")
    right = partner(writer, left.shape, dtype, may_broadcast=True)
    if writer.chance(0.2):
        right = Value(str(constant := writer.choice([0, 1, 2, 3, 4, 16])), (), dtype, constant)
    if dtype.is_float:
        each = math.isqrt(capacity(dtype)) if operator == "*" else capacity(dtype) // 2
        left, right = writer.tame(left, each), writer.tame(right, each)
    bound = max(left.bound, 1) * max(right.bound, 1) if operator == "*" else left.bound + right.bound
    if operator == "-" and not (dtype.is_signed or dtype.is_float):
        bound = math.inf
    sides = [left, right] if writer.chance(0.7) else [right, left]
    return writer.define(f"{sides[0]} {operator} {sides[1]}", left.shape, dtype, bound)


def bitwise(writer, value):
    dtype = value.dtype if value.dtype in INTEGERS else writer.choice(INTEGERS)
    left, operator = writer.cast(value, dtype), writer.choice(["&", "|", "^", "<<", ">>", "//", "%"])
    if writer.chance(0.4):
        right = writer.choice([1, 2, 4, 7] if operator in ("<<", ">>") else [1, 2, 3, 7, 8, 16, 100])
    else:
        right = partner(writer, value.shape, dtype, may_broadcast=True)
        right = {"<<": "({} & 7)", ">>": "({} & 7)", "//": "(({} & 15) + 1)", "%": "(({} & 15) + 1)"}.get(
            operator, "{}"
        ).format(right)
    return writer.define(
        f"{left} {operator} {right}", value.shape, dtype, left.bound if operator in (">>", "//", "%") else math.inf
    )


def unary(writer, value):
    value = numeric(writer, value)
    forms = ["tl.abs({})", "-{}"] if value.dtype.is_float or value.dtype.is_signed else ["~{}"]
    return writer.define(
        writer.choice(forms).format(value), value.shape, value.dtype, value.bound if len(forms) > 1 else math.inf
    )


def convert(writer, value):
    return writer.keep(writer.cast(value, writer.choice([BOOL, *FP8]) if writer.chance(0.15) else writer.dtype()))


def spell_out(writer, value):
    """An extreme or an equality as code generators write it, or with a comparison that makes it something else."""
    dtype = writer.choice([I32, I32, I64, U32, F32])
    left = writer.keep(writer.cast(value, dtype))
    number = writer.choice([0, 1, 2, 3, -1] if dtype != U32 else [0, 1, 2])
    right = Value(f"tl.full({left.shape}, {number}, {dtype})", left.shape, dtype, abs(number))
    right = writer.keep(right if writer.chance(0.5) else partner(writer, left.shape, dtype))
    first, second = writer.choices(["<", "<=", ">", ">="], k=2)
    bound = max(left.bound, right.bound)
    if dtype == F32:
        test = f"({left} {first} {right}) | ({left} != {left})"
        return writer.define(f"tl.where({test}, {left}, {right})", left.shape, dtype, bound)
    if writer.chance(0.5):
        text = f"{left} * ({left} {first} {right}).to({dtype}) + {right} * ({right} {second} {left}).to({dtype})"
        return writer.define(text, left.shape, dtype, 2 * bound)
    wide = f"{right}.to(tl.int64)" if writer.chance(0.7) else f"tl.full((), {writer.choice([1, 2**32 + 1])}, tl.int64)"
    text = f"({left}.to(tl.int64) {first} {wide}) & ({left}.to(tl.int64) {second} {wide})"
    return writer.define(text, left.shape, BOOL, 1)


def choose(writer, value):
    left = numeric(writer, value)
    right = partner(writer, left.shape, left.dtype, may_broadcast=True)
    bound = max(left.bound, right.bound)
    if writer.chance(0.6):
        chooser = condition(writer, partner(writer, left.shape, may_broadcast=True))
        return writer.define(f"tl.where({chooser}, {left}, {right})", left.shape, left.dtype, bound)
    dtype = F32 if left.dtype == BF16 else left.dtype
    return writer.define(f"tl.{writer.choice(['maximum', 'minimum'])}({left}, {right})", left.shape, dtype, bound)


# ---- Shapes


def reshaped(writer, text, value, shape):
    return writer.define(text, shape, value.dtype, value.bound)


def permute(writer, value):
    order = tuple(writer.sample(range(len(value.shape)), len(value.shape)))
    return reshaped(writer, f"tl.permute({value}, {order})", value, [value.shape[axis] for axis in order])


def reshape(writer, value):
    shape = [1] * writer.pick({1: 2, 2: 4, 3: 2, 4: 1})
    for factor in range(2, value.size + 1):
        while value.size // math.prod(shape) % factor == 0:
            shape[writer.randrange(len(shape))] *= factor
    return reshaped(writer, f"tl.reshape({value}, {tuple(shape)})", value, shape)


def expand(writer, value):
    shape = list(value.shape)
    text = str(value)
    if len(shape) < 4 and shape:
        axis = writer.randint(0, len(shape))
        shape.insert(axis, 1)
        text += f"[{', '.join('None' if each == axis else ':' for each in range(len(shape)))}]"
    shape = shape or [1]
    for axis, length in enumerate(shape):
        if length == 1 and writer.chance(0.7):
            shape[axis] = min(writer.choice(writer.extents), max(writer.most_elements // math.prod(shape), 1))
    return reshaped(writer, f"tl.broadcast_to({text}, {tuple(shape)})", value, shape)


def join(writer, value):
    if value.size * 2 > writer.most_elements:
        return split(writer, value)
    value = numeric(writer, value)
    other = partner(writer, value.shape, value.dtype)
    bound = max(value.bound, other.bound)
    if len(value.shape) < 4 and writer.chance(0.6):
        return writer.define(f"tl.join({value}, {other})", (*value.shape, 2), value.dtype, bound)
    return writer.define(
        f"tl.interleave({value}, {other})", (*value.shape[:-1], 2 * value.shape[-1]), value.dtype, bound
    )


def split(writer, value):
    if value.shape[-1] % 2:
        return permute(writer, value)
    shape = value.shape[:-1] if value.shape[-1] == 2 else (*value.shape[:-1], value.shape[-1] // 2)
    halves = [Value(writer.name("v"), shape, value.dtype, value.bound) for _ in range(2)]
    writer.emit(f"{halves[0].text}, {halves[1].text} = tl.split(tl.reshape({value}, {(*shape, 2)}))")
    writer.values += halves
    return halves[0]


def butterflies(writer, value):
    """A few stages of a network, each of which pairs the elements some stride apart and leaves the lesser first."""
    value = numeric(writer, value)
    strides = [2**bit for bit in range(value.size.bit_length()) if value.size % 2 ** (bit + 1) == 0]
    for stride in writer.sample(strides, min(len(strides), writer.randint(2, 7))):
        low, high = writer.name("v"), writer.name("v")
        pairs = f"tl.permute(tl.reshape({value}, ({value.size // stride // 2}, 2, {stride})), (0, 2, 1))"
        writer.emit(f"{low}, {high} = tl.split({pairs})")
        ordered = f"tl.join(tl.where({low} < {high}, {low}, {high}), tl.where({low} < {high}, {high}, {low}))"
        value = reshaped(writer, f"tl.reshape(tl.permute({ordered}, (0, 2, 1)), {value.shape})", value, value.shape)
    return value


def gather(writer, value):
    axis, shape = writer.randrange(len(value.shape)), list(value.shape)
    if writer.chance(0.5):
        shape[axis] = min(writer.choice(writer.extents), max(writer.most_elements * shape[axis] // value.size, 1))
    places = partner(writer, tuple(shape), I32)
    extent = value.shape[axis]
    inside = f"({places} & 0xFFFF) % {extent}" if writer.is_odd else f"{places} & {extent - 1}"
    return reshaped(writer, f"tl.gather({value}, {inside}, {axis})", value, shape)


def rearrange(writer, value):
    value = numeric(writer, value)
    if value.shape[-1] == 1 or value.size > 256:
        return reshape(writer, value)
    if writer.chance(0.5):
        return reshaped(writer, f"tl.flip({value}, {len(value.shape) - 1})", value, value.shape)
    return reshaped(writer, f"tl.sort({value}, descending={writer.chance(0.5)})", value, value.shape)


# ---- Reductions and scans


def summable(writer, value, count):
    """The value, and the type and bound of a sum of `count` of its elements."""
    value = numeric(writer, value)
    if value.dtype.is_float:
        value = value if capacity(value.dtype) >= count else writer.cast(value, F32)
        value = writer.tame(value, capacity(value.dtype) // count)
    narrow = not value.dtype.is_float and value.dtype.size < 4
    return value, (I32 if value.dtype.is_signed else U32) if narrow else value.dtype, value.bound * count


def reduce(writer, value):
    operation = writer.pick({"sum": 5, "max": 2, "min": 2, "argmax": 1, "argmin": 1, "xor_sum": 1})
    axis = None if writer.chance(0.15) and "arg" not in operation else writer.randrange(len(value.shape))
    keeps = axis is not None and writer.chance(0.4)
    count = value.size if axis is None else value.shape[axis]
    shape = () if axis is None else value.shape[:axis] + (1,) * keeps + value.shape[axis + 1 :]
    if operation == "sum":
        value, dtype, bound = summable(writer, value, count)
    elif operation == "xor_sum":
        dtype, bound = writer.choice(INTEGERS), math.inf
        value = writer.cast(value, dtype)
    else:
        value = numeric(writer, value)
        widened = value.dtype if value.dtype.size >= 4 else F32 if value.dtype.is_float else I32
        dtype, bound = (I32, count) if "arg" in operation else (widened, value.bound)
    return writer.define(f"tl.{operation}({value}, {axis}{', keep_dims=True' * keeps})", shape, dtype, bound)


def scan(writer, value):
    axis = writer.randrange(len(value.shape))
    value, dtype, bound = summable(writer, value, value.shape[axis])
    text = f"tl.cumsum({value}, {axis}{', reverse=True' * writer.chance(0.3)})"
    return writer.define(text, value.shape, F32 if dtype == BF16 else dtype, bound)


def combine_pairs(writer, value):
    """A reduction or a scan of two tiles at once."""
    name, axis = writer.choice(list(COMBINERS)), writer.randrange(len(value.shape))
    writer.helpers[name] = "@jit\n" + COMBINERS[name]
    first = writer.cast(value, writer.choice([I32, I32, I64, INTEGERS[0], INTEGERS[2]]))
    second = numeric(writer, partner(writer, value.shape))
    second = writer.cast(second, first.dtype if name == "compose" else second.dtype)
    if name in ("compose", "last_marked") or writer.chance(0.3):
        shape, call = (
            value.shape,
            f"associative_scan(({first}, {second}), {axis}, {name}, reverse={writer.chance(0.3)})",
        )
    else:
        shape, call = value.shape[:axis] + value.shape[axis + 1 :], f"reduce(({first}, {second}), {axis}, {name})"
    results = [Value(writer.name("v"), shape, first.dtype), Value(writer.name("v"), shape, second.dtype)]
    results[1].bound = math.inf if name == "compose" else second.bound
    writer.emit(f"{results[0].text}, {results[1].text} = tl.{call}")
    writer.values += results
    return results[0]


def histogram(writer, value):
    bins = writer.odd(writer.choice([2, 8, 32, 64, 256]))
    flat = Value(f"tl.reshape({writer.cast(value, I32)}, ({value.size},))", (value.size,), I32)
    mask = f", {condition(writer, partner(writer, flat.shape))}" if writer.chance(0.3) else ""
    return writer.define(f"tl.histogram({flat} & {bins - 1}, {bins}{mask})", (bins,), I32, value.size)


FOR_ANY_RANK = {arithmetic: 10, bitwise: 4, unary: 1, convert: 3, compare: 3, choose: 4, expand: 3, spell_out: 2}
FOR_TILES = {
    permute: 4, reshape: 3, join: 2, split: 2, gather: 2, rearrange: 0.5, reduce: 8, scan: 3, combine_pairs: 3,
    histogram: 0.5, butterflies: 1,
}  # fmt: skip
