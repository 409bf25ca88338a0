"""Loads at random integer expressions, which test what a compiler infers about contiguity, alignment and masks."""

from fuzz.case import Buffer
from fuzz.dtypes import BOOL
from fuzz.generator.writer import along

CONSTANTS = [1, 2, 2, 3, 4, 4, 6, 8, 8, 12, 16, 16, 17, 32, 48, 64]


def scalar(writer):
    if writer.chance(0.25):
        return f"{writer.choice(writer.counters).text} * {writer.choice(CONSTANTS)}"
    return writer.number(writer.choice(CONSTANTS) * writer.choice([1, 1, 1, -1]))


def either_sign(writer):
    """As the height of a group of rows is, in the programs past the end of a grouped grid."""
    return f"({writer.number(writer.choice([2, 4]))} - tl.program_id(0) * 6)"


def vector(writer, shape, axis):
    start = writer.choice([0, 0, 0, 0, 1, 4, 16])
    return along(f"tl.arange({start}, {start + shape[axis]})", axis, len(shape))


def disguise(writer, text, shape, depth):
    """Applies up to `depth` operations, of which many keep some run of neighbours together."""
    for _ in range(writer.randint(0, depth)):
        positive, other = writer.choice(CONSTANTS), vector(writer, shape, writer.randrange(len(shape)))
        shift, far = writer.randint(26, 31), writer.choice([0, 0, 2**31 - 64, 2**31, 2**32 + 5])
        forms = {
            f"({text} + {scalar(writer)})": 6,
            f"({text} - {scalar(writer)})": 2,
            f"({scalar(writer)} - {text})": 1,
            f"(-{text})": 0.5,
            f"({text} * {positive})": 1,
            f"({text} {writer.choice(['//', '%', '%'])} {writer.number(positive)})": 4,
            f"({text} // {writer.choice([2, 2, 4, 8])})": 3,
            f"(({text}.to(tl.int64) + {far}) {writer.choice(['//', '%'])} {writer.number(positive)}).to(tl.int32)": 1.5,
            f"({text} {writer.choice('&|^')} {writer.choice([positive, positive - 1, -positive])})": 3,
            f"({text} {writer.choice(['<<', '>>'])} {writer.randint(0, 3)})": 1,
            f"({text} {writer.choice(['//', '%'])} {either_sign(writer)})": 1,
            f"({text} + tl.program_id(0) * 4 // {either_sign(writer)} * {writer.choice([16, 64])})": 1,
            f"({text} {writer.choice('+-')} {writer.number(2**31 - writer.choice(CONSTANTS))})": 1,
            f"({text} << {shift} >> {shift})": 0.5,
            f"({text} * {2**shift // 2} // {2**shift // 2})": 0.5,
            f"({text} {writer.choice('+-^|')} {other})": 1,
            f"({text} + {other} // {positive} * {writer.choice(CONSTANTS)})": 2,
            f"tl.{writer.choice(['minimum', 'maximum'])}({text}, tl.cast({scalar(writer)}, tl.int32))": 1,
            f"tl.where({other} < {scalar(writer)}, {text}, {other})": 1,
            f"{text}.to(tl.{writer.choice(['int8', 'uint8', 'int16', 'uint32', 'int64'])}).to(tl.int32)": 1,
        }
        text = writer.pick(forms)
    return text


def offsets(writer, shape):
    order = writer.sample(range(len(shape)), len(shape))
    terms, stride = [], 1
    for axis in order:
        terms.append(f"{disguise(writer, vector(writer, shape, axis), shape, 2)} * {stride}")
        stride *= shape[axis]
    return disguise(writer, f"({' + '.join(terms)})", shape, 2)


def load_anywhere(writer, value):
    shape, dtype, name = value.shape, writer.choice([value.dtype, writer.dtype()]), writer.name("o")
    writer.emit(f"{name} = {offsets(writer, shape)}")
    # The base is in the middle, so that negative offsets are in bounds too.
    half = (value.size // 16 + 1) * 32
    bound = 1 if dtype == BOOL else 8
    base = f"{writer.argument('x', Buffer(dtype.name, 2 * half, bound))} + {half}"
    if writer.chance(0.4):
        return writer.define(f"tl.load({base} + {name} % {writer.number(half)})", shape, dtype, bound)
    mask = f"({name} >= {writer.number(-half)}) & ({name} < {writer.number(half)})"
    if writer.chance(0.6):
        tested = disguise(writer, vector(writer, shape, writer.randrange(len(shape))), shape, 2)
        mask += f" & ({tested} {writer.choice(['<', '<=', '>', '>=', '==', '!='])} {scalar(writer)})"
    return writer.define(f"tl.load({base} + {name}, {mask})", shape, dtype, bound)
