"""Loads, stores and atomics, through pointers, block pointers and descriptors."""

import math
from dataclasses import dataclass

from fuzz.case import Buffer, Descriptor, Windows
from fuzz.dtypes import BF16, BOOL, F16, F32, F64, FP8, I8, I32, I64, U32
from fuzz.generator.writer import Value, along, capacity


@dataclass
class Axis:
    length: int
    """Of the tile."""
    start: list
    """The terms of the tile's first index."""
    reach: int
    """The highest index is below this."""
    extent: int = 0
    """Of the tensor; the indices from here to `reach` must be masked."""
    stride: int = 0
    is_before_zero: bool = False
    is_shifted: bool = False

    @property
    def first(self):
        return " + ".join(self.start) or "0"

    @property
    def needs_check(self):
        return self.is_before_zero or self.extent < self.reach


class Tensor:
    """A new strided argument, and the place of one tile in it. The tile moves with the program ids and loop indices."""

    def __init__(self, writer, shape, dtype, role, form, bound=None, moves_along=None, is_revisited=False):
        self.writer, self.shape, self.dtype, self.role, self.form = writer, shape, dtype, role, form
        self.is_regular = form != "pointer" or moves_along is not None or not writer.oddity(0.7)
        self.is_aligned = "descriptor" in form or not writer.oddity(0.3 if self.is_regular else 0.6)
        self.axes = [Axis(length, [], length) for length in shape]
        if "descriptor" in form:  # A block starts at a multiple of 16 bytes.
            self.axes[-1].reach += -shape[-1] % (16 // dtype.size)
        self.followed = None
        """The loop whose trips a carried pointer follows, its axis and the distance."""
        batches = self._place_counters(moves_along, is_revisited)
        self._choose_extents()
        size = self._choose_strides()
        self.batch_terms = []
        if role == "input" and "descriptor" not in form and self.axes and writer.chance(0.08):
            self._distort(writer.choice(self.axes))
        for counter in batches:
            self.batch_terms.append(f"{counter.text} * {writer.number(size)}")
            size *= counter.limit
        offset = writer.choice([0, 0, 16, 32, 64]) // dtype.size if self.is_aligned else writer.randint(0, 9)
        self.bound = 1 if dtype == BOOL else bound if bound or not dtype.is_float else 8
        self.buffer = Buffer(dtype.name, size, self.bound, role, offset)

    def _place_counters(self, moves_along, is_revisited):
        """Returns the counters that step through whole copies of the tensor."""
        writer, batches = self.writer, []
        for counter in reversed(writer.counters):
            if is_revisited and not counter.text.startswith("tl.") and writer.chance(0.6):
                continue
            is_forced = counter is writer.loop and moves_along is not None
            is_needed = self.role == "output" and (counter.text.startswith("tl.") or writer.chance(0.9))
            if not (is_forced or is_needed or writer.chance(0.7)):
                continue
            if not is_forced and self.form != "host descriptor" and (not self.axes or writer.chance(0.3)):
                batches.append(counter)
                continue
            index = moves_along if is_forced else writer.randrange(len(self.axes))
            axis = self.axes[index]
            if counter is writer.loop and counter.first and self.role == "input" and writer.chance(0.6):
                self.followed = counter, index, axis.reach
            axis.start.append(f"{counter.text} * {axis.reach}")
            axis.reach *= counter.limit
        return batches

    def _choose_extents(self):
        writer = self.writer
        for axis in self.axes:
            grain = max(16 // self.dtype.size, 1) if self.is_aligned and axis is self.axes[-1] else 1
            if writer.oddity(0.2):
                can_be_negative = self.role == "input" or "descriptor" not in self.form
                shift = grain * writer.choice([1, 2, 3, -1, -2] if can_be_negative else [1, 2])
                axis.start.append(writer.number(shift))
                axis.reach, axis.is_before_zero = max(axis.reach + shift, 1), shift < 0
                axis.is_shifted = True
            axis.extent = axis.reach
            if writer.chance(0.5):
                axis.extent = writer.randint(max(axis.reach - axis.length * 3 // 2, 1), axis.reach)
                if self.is_aligned and not writer.oddity(0.4):
                    axis.extent = max(axis.extent // 16 * 16, min(axis.reach, 16))

    def _choose_strides(self):
        """Returns the number of elements that the tensor spans."""
        writer, order = self.writer, list(reversed(self.axes))
        if "descriptor" not in self.form and writer.chance(0.3):
            writer.shuffle(order)
        stride = 1 if self.is_regular or writer.chance(0.8) else writer.randint(2, 3)
        for axis in order:
            axis.stride = stride
            stride = stride * axis.extent + writer.choice([0, 0, 0, 1, 5, 16])
            if self.is_aligned:
                stride = math.ceil(stride / 16) * 16 if stride > 8 or "descriptor" in self.form else stride
        return stride

    def _distort(self, axis):
        """Makes an axis one that no tensor map can describe, or nearly so: empty, backward, repeated or overlapping."""
        kind = self.writer.choice(["empty", "backward", "repeated", "overlapping"])
        if kind == "empty":
            axis.extent = self.writer.choice([0, 0, -16]) if self.form == "pointer" else 0
        elif kind == "backward":
            self.batch_terms.append(self.writer.number(axis.stride * (axis.extent - 1)))
            axis.stride = -axis.stride
        else:
            axis.stride = 0 if kind == "repeated" else min(axis.stride, 16)

    def _base(self):
        name = self.writer.argument({"input": "x", "output": "y", "tally": "t"}[self.role], self.buffer)
        return " + ".join([name, *self.batch_terms])

    def _carry(self, make, step):
        """Makes a value before the loop, from its first index, and steps it at the end of each trip."""
        counter, index, distance = self.followed
        name = self.writer.name("p")
        counter.before.append(f"{name} = {make.replace(f'{counter.text} * ', f'{counter.first} * ')}")
        counter.ending.append(step(name, index, distance * counter.step))
        return name

    def _may_wrap(self, axis):
        is_followed = self.followed and self.axes[self.followed[1]] is axis
        return self.role == "input" and not is_followed and not axis.is_before_zero and axis.extent > 0

    def _kept_inside(self, indices, axis):
        """Wraps or clamps, as matmuls do, perhaps with hints that are false at the edge but harmless under Triton."""
        writer, extent = self.writer, self.writer.number(axis.extent)
        forms = [f"({indices} % {extent})"] * 3 + [f"tl.where({indices} < {extent}, {indices}, 0)"]
        indices = writer.choice(forms)
        is_harmless = abs(axis.stride) > 1 or (axis.extent % 16 == 0 and not axis.is_shifted and "%" in indices)
        if is_harmless and writer.chance(0.6):
            return f"tl.max_contiguous(tl.multiple_of({indices}, {axis.length}), {axis.length})"
        return indices

    def _scramble(self, indices, axis):
        """Other indices of the same axis, in patterns that analyses of contiguity can get wrong."""
        writer = self.writer
        if self.followed or axis.is_before_zero or not writer.oddity(0.05 if self.is_regular else 0.4):
            return indices
        patterns = [f"({axis.reach - 1} - {indices})"]
        if self.role != "output":
            patterns += [
                f"({indices} % {writer.number(max(axis.extent, 1))})",
                f"({indices} // {writer.choice([2, 3, 4, 16])})",
            ]
            patterns += [
                f"({indices} & {writer.choice([3, 12, 15, 29])})",
                f"tl.minimum({indices}, tl.cast({max(axis.extent - 1, 0)}, tl.int32))",
            ]
            table = writer.argument("x", Buffer("uint32", axis.reach, min(axis.reach - 1, 30000)))
            patterns += [f"tl.load({table} + {indices}).to(tl.int32)"] * 2
        return writer.choice(patterns)

    def pointers(self):
        """The text of the pointers, and of the mask or None."""
        writer, rank = self.writer, len(self.axes)
        terms, conditions = [], []
        for place, axis in enumerate(self.axes):
            steps = f"tl.arange(0, {axis.length})"
            plain = f"({' + '.join([*axis.start, steps])})"
            is_inside = self._may_wrap(axis) and writer.chance(0.15)
            indices = self._kept_inside(plain, axis) if is_inside else self._scramble(plain, axis)
            is_plain = indices == plain
            indices = along(indices + (".to(tl.int64)" if writer.chance(0.1) else ""), place, rank)
            terms.append(
                indices if axis.stride == 1 and writer.chance(0.7) else f"{indices} * {writer.number(axis.stride)}"
            )
            if axis.is_before_zero:
                conditions.append(writer.choice([f"({indices} >= 0)", f"({indices} > -1)"]))
            if axis.needs_check and is_plain and writer.chance(0.25):
                conditions.append(f"({along(steps, place, rank)} < {writer.number(axis.extent)} - ({axis.first}))")
            elif (axis.needs_check and not is_inside) or writer.chance(0.1):
                forms = {"({0} < {1})": 0, "({1} > {0})": 0, "({0} <= {1})": -1, "({0} - {1} < 0)": 0}
                form = writer.choices(list(forms), [8, 1, 1, 1])[0]
                conditions.append(form.format(indices, writer.number(axis.extent + forms[form])))
            if not self.is_regular and writer.chance(0.1):
                conditions.append(
                    writer.choice(
                        [
                            f"({indices} % 3 != 0)",
                            f"({indices} != {writer.number(4)})",
                            f"({indices} > {writer.number(16)})",
                        ]
                    )
                )
        if not self.is_regular and (
            flag := writer.find(lambda each: each.dtype == BOOL and each.shape in ((), self.shape))
        ):
            conditions.append(str(flag))
        if writer.chance(0.05):
            conditions.append(f"({writer.choice(writer.counters).text} != {writer.number(1)})")
        offsets = [f"({' + '.join(terms)})"] if terms and writer.chance(0.4) else terms
        text = " + ".join([self._base(), *offsets])
        if self.followed:
            text = self._carry(
                text, lambda name, index, step: f"{name} += {writer.number(step * self.axes[index].stride)}"
            )
        return text, " & ".join(conditions) or None

    def _view(self):
        unknown_at_launch = " + tl.program_id(0) // 1024" * self.writer.chance(0.25)
        extents = ", ".join(
            self.writer.number(axis.extent) + unknown_at_launch * (axis.stride != 1) for axis in self.axes
        )
        strides = ", ".join("1" if axis.stride == 1 else self.writer.number(axis.stride) for axis in self.axes)
        return f"{self._base()}, [{extents}], [{strides}]"

    def coordinates(self):
        return f"[{', '.join(axis.first for axis in self.axes)}]"

    def block_pointer(self):
        """Its text, and the axes to check."""
        order = sorted(range(len(self.axes)), key=lambda place: self.axes[place].stride)
        text = f"tl.make_block_ptr({self._view()}, {self.coordinates()}, {list(self.shape)}, {order})"
        if self.followed:
            steps = [0] * len(self.axes)
            text = self._carry(
                text,
                lambda name, index, step: f"{name} = tl.advance({name}, {[*steps[:index], step, *steps[index + 1 :]]})",
            )
        return text, tuple(place for place, axis in enumerate(self.axes) if axis.needs_check or self.writer.chance(0.2))

    def descriptor(self, padding="zero"):
        writer = self.writer
        if self.form == "host descriptor":
            extents, strides = zip(*((axis.extent, axis.stride) for axis in self.axes), strict=True)
            return writer.argument("d", Descriptor(self.buffer, extents, strides, self.shape, padding))
        name = writer.name("d")
        line = f"{name} = tl.make_tensor_descriptor({self._view()}, {list(self.shape)}, {padding!r})"
        can_hoist = writer.loop and not any(term.startswith(f"{writer.loop.text} ") for term in self.batch_terms)
        (writer.loop.before if can_hoist and writer.chance(0.8) else writer.lines).append(line)
        return name


def choose_form(writer, shape, dtype, weight_of_views=1):
    forms = {"pointer": 6}
    if shape and dtype != BOOL:
        forms["block pointer"] = weight_of_views
        if shape[-1] * dtype.size >= 16:
            forms |= {"descriptor": weight_of_views, "host descriptor": weight_of_views}
    return writer.pick(forms)


def accessors(tensor, padding="zero"):
    """The text of a load of the tile, and a function that gives that of a store."""
    writer, dtype = tensor.writer, tensor.dtype
    if tensor.form == "pointer":
        pointers, mask = tensor.pointers()
        other = (1 if writer.oddity(0.25) else 0) * (1.0 if dtype.is_float else 1)
        masked = f", {mask}" if mask else ""
        filled = f"{masked}, {other}" if mask and writer.chance(0.75) else masked
        hints = [", cache_modifier='.cg'", ", eviction_policy='evict_last'", ", volatile=True"]
        hint = writer.choice(hints) if writer.oddity(0.2) else ""
        return f"tl.load({pointers}{filled}{hint})", lambda value: f"tl.store({pointers}, {value}{masked})"
    if tensor.form == "block pointer":
        pointer, checked = tensor.block_pointer()
        check = f", boundary_check={checked}" if checked else ""
        padded = f"{check}, padding_option={padding!r}" if checked else ""
        return f"tl.load({pointer}{padded})", lambda value: f"tl.store({pointer}, {value}{check})"
    descriptor, coordinates = tensor.descriptor(padding), tensor.coordinates()
    return f"{descriptor}.load({coordinates})", lambda value: f"{descriptor}.store({coordinates}, {value})"


def load_windows(writer, shape, dtype, bound):
    """The inputs that one tap of a convolution's filter meets."""
    axes = range(writer.choice([1, 2, 2, 3]))
    kernel, stride, dilation = (
        tuple(writer.choice(some) for _ in axes) for some in ([1, 2, 3], [1, 1, 2, 3], [1, 1, 2])
    )
    padding = tuple(writer.randint(0, 2) for _ in axes)
    extents = [(kernel[axis] - 1) * dilation[axis] + writer.randint(1, 12 // len(axes)) for axis in axes]
    extents = (writer.randint(1, 3), *extents, writer.randint(1, 2 * shape[1]))
    strides = [math.ceil(extents[-1] / 16) * 16, 1]
    for extent in reversed(extents[:-1]):
        strides.insert(0, strides[0] * extent + writer.choice([0, 0, 16]))
    buffer = Buffer(dtype.name, strides[0], bound, offset=writer.choice([0, 16]))
    name = writer.argument("w", Windows(buffer, extents, tuple(strides[1:]), shape, kernel, stride, dilation, padding))
    counter = (writer.loop or writer.choice(writer.counters)).text
    pixel = f"tl.program_id(0) * {shape[0]} + {writer.number(writer.choice([0, 0, 5]))}"
    taps = ", ".join(f"({counter} + {axis}) % {kernel[axis]}" for axis in axes)
    return writer.define(
        f"{name}.load([{pixel}, {counter} // 2 % 2 * {shape[1]}], [{taps}])", shape, dtype, bound or math.inf
    )


def load(writer, shape, dtype, bound=None, moves_along=None):
    """With `moves_along`, the tile walks that axis as the enclosing loop goes, like an operand of a matmul."""
    bound = bound or writer.choice([3, 8] if dtype.is_float else [3, 100, None])
    if len(shape) == 2 and dtype in (F16, F32, I8) and shape[1] * dtype.size % 16 == 0 and writer.chance(0.07):
        return load_windows(writer, shape, dtype, bound)
    form = choose_form(writer, shape, dtype, 1 if moves_along is None else 2)
    tensor = Tensor(writer, shape, dtype, "input", form, bound, moves_along)
    padding = "nan" if dtype in (F16, BF16, F32, F64) and form != "pointer" and writer.oddity(0.15) else "zero"
    text, _ = accessors(tensor, padding)
    if padding == "nan":
        writer.emit(f"{(padded := writer.name('v'))} = {text}")
        text = f"tl.where({padded} != {padded}, 1.0, {padded})"
    return writer.define(text, shape, dtype, tensor.bound or math.inf)


def store(writer, value):
    if writer.chance(0.2):
        value = writer.cast(value, writer.choice(FP8) if writer.chance(0.1) else writer.dtype())
    tensor = Tensor(writer, value.shape, value.dtype, "output", choose_form(writer, value.shape, value.dtype))
    writer.emit(accessors(tensor)[1](value))


def update_in_place(writer, value):
    """Loads a tile, overwrites it, and may load it again. In a loop, each trip may find what the last one left."""
    form = choose_form(writer, value.shape, value.dtype)
    loads, stores = accessors(Tensor(writer, value.shape, value.dtype, "output", form, bound=3, is_revisited=True))
    bound = max(value.bound, 3)
    writer.define(loads, value.shape, value.dtype, bound)
    writer.emit(stores(value))
    if writer.chance(0.5):
        writer.define(loads, value.shape, value.dtype, bound)


def load_and_overwrite(writer, shape, dtype, bound):
    """For the operand of a dot: a tile that is overwritten at once, or at the end of the trip."""
    form = choose_form(writer, shape, dtype, 2)
    loads, stores = accessors(Tensor(writer, shape, dtype, "output", form, bound, is_revisited=True))
    loaded = writer.define(loads, shape, dtype, bound)
    changed = writer.cast(Value(f"(-{writer.cast(loaded, F32)})", shape, F32, bound), dtype)
    (writer.loop.ending if writer.loop and writer.chance(0.5) else writer.lines).append(stores(changed))
    return loaded


def move_rows(writer, value):
    """Gathers or scatters rows through a descriptor."""
    size = value.dtype.size
    if len(value.shape) != 2 or value.shape[0] < 8 or value.shape[1] * size < 32 or value.dtype == BOOL or size > 4:
        return store(writer, value)
    rows, columns = value.shape
    gathers = writer.chance(0.6)
    tensor = Tensor(writer, value.shape, value.dtype, "input" if gathers else "output", "descriptor", bound=3)
    tensor.shape = (1, columns)
    first_row, first_column = (axis.first for axis in tensor.axes)
    step = writer.choice([each for each in (1, 3, 5) if math.gcd(each, rows) == 1])
    places = f"{first_row} + (tl.arange(0, {rows}) * {step} + 2) % {rows}"
    if gathers:
        return writer.define(f"{tensor.descriptor()}.gather({places}, {first_column})", value.shape, value.dtype, 3)
    return writer.emit(f"{tensor.descriptor()}.scatter({value}, {places}, {first_column})")


def atomic_operation(writer):
    dtype = writer.choice([I32, I32, U32, I64, F32, F32, F16, BF16, F64])
    if dtype.is_float:
        return dtype, "add" if (dtype.size == 2 and not writer.is_odd) or writer.chance(0.7) else writer.choice(
            ["max", "min"]
        )
    return dtype, writer.choice(["add", "add", "max", "min", "and", "or", "xor"])


def semantics(writer):
    return writer.choice(["", ", sem='relaxed'"])


def tally(writer, value):
    """An atomic whose addresses may collide, within the tile and between programs."""
    dtype, operation = atomic_operation(writer)
    repeats = math.prod(counter.limit for counter in writer.counters) * value.size
    if dtype.is_float and repeats * 2 > dtype.exact:
        dtype = F32
    value = writer.cast(value, dtype)
    if dtype.is_float:
        value = writer.tame(value, min((dtype.exact - 8) // repeats, capacity(dtype)))
    fits_descriptor = (
        operation == "add" and dtype in (I32, F32, F16) and value.shape and value.shape[-1] * dtype.size >= 16
    )
    if fits_descriptor and writer.chance(0.4):
        tensor = Tensor(writer, value.shape, dtype, "tally", writer.choice(["descriptor", "host descriptor"]))
        writer.emit(f"{tensor.descriptor()}.atomic_add({tensor.coordinates()}, {value})")
    else:
        pointers, mask = Tensor(writer, value.shape, dtype, "tally", "pointer").pointers()
        writer.emit(f"tl.atomic_{operation}({pointers}, {value}, {mask}{semantics(writer)})")


def exchange(writer, value):
    """An atomic on addresses of this program's own, whose result is used."""
    dtype, operation = atomic_operation(writer)
    if not dtype.is_float and writer.chance(0.3):
        operation = writer.choice(["xchg", "cas"])
    trips = math.prod(counter.limit for counter in writer.counters)
    value = writer.tame(writer.cast(value, dtype), 2) if dtype.is_float else writer.cast(value, dtype)
    pointers, mask = Tensor(writer, value.shape, dtype, "output", "pointer", bound=3).pointers()
    if operation == "cas" and not mask:
        text = f"tl.atomic_cas({pointers}, tl.full({value.shape}, 1, {dtype}), {value}{semantics(writer)})"
    else:
        text = f"tl.atomic_{operation.replace('cas', 'xchg')}({pointers}, {value}, {mask}{semantics(writer)})"
    if writer.chance(0.1):
        writer.emit(f"tl.atomic_store({pointers}, {value}, {mask})")
        text = f"tl.atomic_load({pointers}, {mask}{semantics(writer)})"
    if mask:  # Triton leaves the result undefined where the mask is off.
        text = f"tl.where({mask}, {text}, 0)"
    return writer.define(text, value.shape, dtype, 3 + 2 * trips if dtype.is_float else math.inf)


def own_scratch(writer, size, dtype):
    """The address of memory that only this program uses."""
    scratch = writer.argument("s", None)
    for counter in writer.counters:
        if counter.text.startswith("tl."):
            scratch, size = f"{scratch} + {counter.text} * {size}", size * counter.limit
    writer.arguments[scratch.split()[0]] = Buffer(dtype.name, size, 1, "output")
    return scratch


def synchronise(writer):
    """What a program does to signal another, or to wait for one. Nothing here has to wait."""
    form = writer.pick({"signal": 3, "barrier": 1, "poll": 2, "race": 2})
    if form == "barrier":
        return writer.emit("tl.debug_barrier()")
    if form == "race":  # Warps may see either value of a flag that all programs raise.
        flag = writer.argument("s", Buffer(I32.name, 1, 1, "flag"))
        return writer.emit(f"if tl.load({flag}) != 1: tl.atomic_xchg({flag}, 1{semantics(writer)})")
    flag = own_scratch(writer, 1, I32)
    if form == "signal":
        return writer.emit(f"tl.atomic_add({flag}, 1, sem={writer.choice(['acq_rel', 'release'])!r})")
    writer.emit(f"tl.atomic_xchg({flag}, 1, sem='relaxed')")
    polls = [f"tl.load({flag}, cache_modifier='.cv')", f"tl.atomic_max({flag}, 1{semantics(writer)})"]
    return writer.emit(f"while {writer.choice(polls)} != 1: pass")


def slide(writer, value):
    """Updates in place a window that moves by less than its size, so that each trip reads what other threads wrote."""
    counter, step = writer.counters[-1], writer.choice([1, 4, 16, 64, max(value.size // 2, 1)])
    scratch = own_scratch(writer, value.size + counter.limit * step, value.dtype)
    places = f"{counter.text} * {writer.number(step)} + tl.reshape(tl.arange(0, {value.size}), {value.shape})"
    window = writer.name("p")
    writer.emit(f"{window} = {scratch} + {places}")
    source = window if writer.chance(0.6) else f"{scratch} + {places}"
    result = writer.define(f"tl.load({source})", value.shape, value.dtype, max(value.bound, 1))
    writer.emit(f"tl.store({window}, {value})")
    return result


def round_trip(writer, value):
    """Stores a tile and reads it back in another order, so that threads read what others wrote."""
    scratch = own_scratch(writer, value.size, value.dtype)
    places = f"tl.reshape(tl.arange(0, {value.size}), {value.shape})"
    has_barriers = writer.chance(0.6)
    writer.emit(f"tl.store({scratch} + {places}, {value})")
    if has_barriers:
        writer.emit("tl.debug_barrier()")
    order = writer.choice([f"({value.size - 1} - {places})", f"({places} * 5 + 3) % {value.size}"])
    result = writer.keep(Value(f"tl.load({scratch} + {order})", value.shape, value.dtype, value.bound))
    if has_barriers:
        writer.emit("tl.debug_barrier()")
    return result
