"""The state of a kernel that is being written: its lines, its arguments and the values that are in scope."""

import contextlib
import itertools
import math
import random
import re
from dataclasses import dataclass, field

from fuzz.case import Alias, Buffer, Huge, Unplaced
from fuzz.dtypes import BF16, BOOL, F16, F32, FLOATS, FP8, I32, I64, INTEGERS, DType

LARGEST_BOUND = 2**20


@dataclass(eq=False)
class Value:
    """An expression. Floats are whole numbers, and `bound` is kept low enough that arithmetic on them is exact."""

    text: str
    shape: tuple
    dtype: DType
    bound: float = math.inf
    """No element has a greater magnitude."""
    is_used: bool = False

    def __str__(self):
        self.is_used = True
        return self.text

    @property
    def size(self):
        return math.prod(self.shape)


@dataclass(eq=False)
class Counter:
    """A program id or a loop's index, which accesses move with. It is at least 0 and below `limit`."""

    text: str
    limit: int
    first: str | None = None
    """With `step`, the values that a loop's index takes, if a pointer can follow it from one trip to the next."""
    step: int = 1
    before: list = field(default_factory=list)
    """The lines before the loop, and at the end of its body."""
    ending: list = field(default_factory=list)


def capacity(dtype):
    """The greatest bound that values of this type may have."""
    if dtype.is_float:
        return min(dtype.exact, LARGEST_BOUND)
    return 1 if dtype == BOOL else min(2 ** (8 * dtype.size - 1) - 1, LARGEST_BOUND)


class Writer(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.lines = []
        self.arguments = {}
        self.helpers = {}
        self.values = []
        self.counters = []
        self.depth = 0
        self.loop = None
        """The counter of the loop whose body is being written, outside any branch in it."""
        self._numbers = itertools.count()
        self.is_tidy = self.chance(0.3)
        """Its accesses and loops are the aligned, regular ones that compilers have their fastest paths for."""
        self.operand_type = None if self.chance(0.5) else self.choice([F16, F16, BF16])
        """If set, every dot multiplies this type."""
        self.num_warps = self.choice([4, 8] if self.is_tidy else [1, 1, 2, 2, 4, 4, 8, 16])
        self.most_elements = min(self.choice([64, 512, 2048, 4096]), self.num_warps * 32 * 32)
        self.extents = [2 ** self.randint(0, 7) for _ in range(3)]
        self.is_odd = seed % 4 == 3
        """It has slices, and extents that are not powers of two, which Triton has not."""
        self.extents = [self.odd(extent) for extent in self.extents]

    def odd(self, extent):
        """In a kernel that has them, often an extent a little below this one."""
        if not self.is_odd or extent < 4 or self.chance(0.3):
            return extent
        if self.is_tidy and extent >= 32:
            return self.randrange(extent // 2 + 8, extent, 8)
        return self.choice([extent * 3 // 4, self.randint(extent // 2 + 1, extent - 1)])

    def chance(self, probability):
        return self.random() < probability

    def oddity(self, probability):
        """A chance of something that a tidy kernel never does."""
        return not self.is_tidy and self.chance(probability)

    def pick(self, weights):
        return self.choices(list(weights), list(weights.values()))[0]

    def name(self, stem):
        return f"{stem}{next(self._numbers)}"

    def emit(self, line):
        self.lines.append(line)

    def argument(self, stem, value):
        self.arguments[name := self.name(stem)] = value
        return name

    def number(self, value):
        """The text of an integer, which the compiler may or may not be able to see."""
        return self.argument("n", value) if self.chance(0.5) else str(value)

    def define(self, text, shape, dtype, bound=math.inf):
        """Assigns an expression to a new name, which later statements may use."""
        is_known = bound <= capacity(dtype) or dtype.is_float
        value = Value(self.name("v"), tuple(shape), dtype, 1 if dtype == BOOL else bound if is_known else math.inf)
        self.emit(f"{value.text} = {text}")
        self.values.append(value)
        return value

    def keep(self, value):
        return self.define(value, value.shape, value.dtype, value.bound)

    @contextlib.contextmanager
    def body(self, header, counter=None):
        """Writes a loop or a branch. What it defines goes out of scope at its end."""
        outer = self.lines, self.values, self.counters, self.loop
        self.lines, self.values, self.loop = [], list(self.values), counter
        self.counters = [*self.counters, *([counter] if counter else [])]
        self.depth += 1
        yield
        inner = self.lines + (counter.ending if counter else [])
        self.depth -= 1
        self.lines, self.values, self.counters, self.loop = outer
        self.lines += [*(counter.before if counter else []), header, *("    " + line for line in inner or ["pass"])]

    # ---- Random choices

    def dtype(self):
        return self.choice([*INTEGERS, *FLOATS, I32, I32, I64, F32, F32, FLOATS[0]])

    def shape(self, rank=None):
        rank = self.pick({1: 3, 2: 5, 3: 2, 4: 1}) if rank is None else rank
        shape = [self.choice(self.extents) if self.chance(0.7) else 2 ** self.randint(0, 7) for _ in range(rank)]
        if rank == 1 and self.chance(0.5):
            shape[0] *= 2 ** self.randint(1, 5)
        while math.prod(shape) > self.most_elements:
            axis = self.choice([axis for axis in range(rank) if shape[axis] > 1])
            shape[axis] //= 2
        return tuple(shape)

    def find(self, accepts=lambda value: True):
        """A value in scope, or None. Recent and unused ones are the likeliest, so that chains grow long."""
        candidates = [value for value in self.values if accepts(value)]
        weights = [(place + 1) * (1 if value.is_used else 5) for place, value in enumerate(candidates)]
        return self.choices(candidates, weights)[0] if candidates else None

    # ---- Conversions, which give expressions and write no line

    def tame(self, value, bound):
        """A value of the same type within `bound`, which still depends on every element."""
        if value.bound <= bound:
            return value
        modulus = self.choice([each for each in (2, 3, 5, 7, 8, 11, 13) if each <= bound + 1][-3:])
        if not value.dtype.is_float:
            return Value(f"({value} % {modulus})", value.shape, value.dtype, modulus - 1)
        return self.cast(self.tame(self.cast(value, I32), bound), value.dtype)

    def cast(self, value, dtype):
        if value.dtype == dtype:
            return value
        if (value.dtype in FP8 or dtype in FP8) and not {value.dtype, dtype} & {*FLOATS[:3]}:
            return self.cast(self.cast(value, F32), dtype)
        if value.dtype.is_float and not dtype.is_float and dtype not in (BOOL, I32, I64):
            return self.cast(self.cast(value, I32), dtype)
        if dtype.is_float:
            value = self.tame(value, capacity(dtype))
        keeps_magnitude = dtype.is_float or dtype.is_signed or not value.dtype.is_signed
        bound = value.bound if keeps_magnitude and value.bound <= capacity(dtype) else math.inf
        return Value(f"{value}.to({dtype})", value.shape, dtype, 1 if dtype == BOOL else bound)

    def _add_aliases(self):
        """Lets some of the accesses to an argument go through a second one."""
        for name, value in list(self.arguments.items()):
            buffer, pattern = getattr(value, "base", value), rf"\b{name}\b"
            is_repeated = isinstance(buffer, Buffer) and len(re.findall(pattern, " ".join(self.lines))) > 1
            if not is_repeated or self.chance(0.4):
                continue
            shift = self.choice([0, 16, 16, 1]) if value is buffer and buffer.size > 16 else 0
            alias = self.argument("z", Alias(name, shift))
            names = itertools.cycle(self.sample([name, f"({alias} + -{shift})" if shift else alias], 2))
            self.lines = [re.sub(pattern, lambda _, names=names: next(names), line) for line in self.lines]

    def text(self, grid, num_stages):
        self._add_aliases()
        words = set(re.findall(r"\w+", " ".join(self.lines)))
        self.arguments = {name: value for name, value in self.arguments.items() if name in words}
        if self.chance(0.1):
            self.argument("h", Huge())
        if self.chance(0.2):
            self.argument("u", Unplaced())
        arguments = "".join(f"    {name!r}: {value!r},\n" for name, value in self.arguments.items())
        launch = {"grid": grid, "num_warps": self.num_warps, "num_stages": num_stages}
        if self.chance(0.1):
            launch["num_ctas"] = self.choice([2, 4])
        kernel = f"@jit\ndef kernel({', '.join(self.arguments)}):\n" + "".join(f"    {line}\n" for line in self.lines)
        return "\n\n".join([f"launch = {launch!r}\narguments = {{\n{arguments}}}\n", *self.helpers.values(), kernel])


def along(text, axis, rank):
    """A vector as one axis of a tile."""
    return text if rank == 1 else f"{text}[{', '.join(':' if each == axis else 'None' for each in range(rank))}]"
