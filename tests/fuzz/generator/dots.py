"""Matrix products, alone and in the loops that get pipelined. Operands are small, so that every sum is exact."""

from fuzz.dtypes import BF16, E4M3, E5M2, F16, F32, F64, FP8, I8, I32, U8
from fuzz.generator import compute, control, memory
from fuzz.generator.writer import Value, capacity

OPERAND_TYPES = {F16: 6, BF16: 3, F32: 3, I8: 3, E4M3: 1.5, E5M2: 1, F64: 0.7}


class Product:
    """The types and options of one `tl.dot`."""

    def __init__(self, writer, k, trips=1):
        depth = k * trips
        self.writer = writer
        self.dtype = writer.operand_type or writer.pick(OPERAND_TYPES)
        self.right_dtype = writer.choice(FP8) if self.dtype in FP8 and writer.chance(0.3) else self.dtype
        self.result = {I8: I32, F64: F64}.get(self.dtype, F16 if self.dtype == F16 and writer.chance(0.15) else F32)
        self.capacity = capacity(F16 if self.dtype in FP8 else self.result)
        self.bound = max(each for each in (1, 2, 3, 7) if each == 1 or 2 * depth * each**2 <= self.capacity)
        self.sum_bound = depth * self.bound**2
        self.options = f", out_dtype={self.result}"
        if self.dtype == F32:
            self.options += f", input_precision={writer.choice(['tf32', 'tf32', 'ieee', 'tf32x3'])!r}"
        if self.dtype in FP8 and self.result == F32 and k >= 32 and writer.chance(0.2):
            self.options += ", max_num_imprecise_acc=32"

    def from_value(self, value, dtype):
        return self.writer.cast(self.writer.tame(value, self.bound), dtype)

    def operand(self, shape, dtype, moves_along=None):
        """Loaded as it is or transposed, and now and then computed on."""
        writer = self.writer
        if moves_along is None and writer.chance(0.25):
            return self.from_value(compute.partner(writer, shape), dtype)
        if writer.chance(0.06):
            return memory.load_and_overwrite(writer, shape, dtype, self.bound)
        stored = writer.choice([I8, F16, F32]) if writer.chance(0.12) else dtype
        if shape[-1] % 2 == 0 and writer.chance(0.08):  # As packed weights are unpacked.
            half = writer.keep(memory.load(writer, (*shape[:-1], shape[-1] // 2), I8, self.bound, moves_along))
            return writer.cast(Value(f"tl.interleave({half}, -{half})", shape, I8, half.bound), dtype)
        if writer.chance(0.4):
            mirrored = None if moves_along is None else 2 * len(shape) - 3 - moves_along
            value = memory.load(writer, (*shape[:-2], shape[-1], shape[-2]), stored, self.bound, mirrored)
            return writer.cast(Value(f"tl.trans({value})", shape, stored, value.bound), dtype)
        return writer.cast(memory.load(writer, shape, stored, self.bound, moves_along), dtype)

    def accumulator(self, shape):
        if self.writer.chance(0.7):
            return Value(f"tl.zeros({shape}, {self.result})", shape, self.result, 0)
        return self.writer.tame(compute.partner(self.writer, shape, self.result), 7)

    def text(self, left, right, accumulator):
        if self.writer.chance(0.7):
            return f"tl.dot({left}, {right}, {accumulator}{self.options})"
        return f"{accumulator} + tl.dot({left}, {right}{self.options})"


def choose_sides(writer):
    """The batch axes, M, N and K."""
    if writer.is_tidy:
        sides = [writer.choice([64, 128, 128, 256]), writer.choice([32, 64, 128, 256]), writer.choice([32, 64, 128])]
    elif writer.chance(0.2):
        sides = [2 ** writer.randint(0, 5) for _ in range(3)]
    else:
        sides = [
            writer.choice([16, 32, 64, 64, 128]),
            writer.choice([8, 16, 32, 64, 128, 256]),
            writer.choice([16, 32, 32, 64, 128]),
        ]
    batch = (writer.choice([1, 2, 4]),) if writer.oddity(0.15) else ()
    most = min(writer.num_warps * 32 * (128 if writer.is_tidy and writer.chance(0.2) else 64), 128 * 256) // (
        4 * batch[0] if batch else 1
    )
    while max(sides[0] * sides[1], sides[2] * max(sides[:2])) > most:
        sides[sides.index(max(sides))] //= 2
    return batch, *map(writer.odd, sides)


def dot(writer, value):
    """Multiplies by `value`, on either side, if it has a fit shape."""
    batch, m, n, k = choose_sides(writer)
    side = writer.choice(["left", "left", "right"]) if len(value.shape) in (2, 3) and value.size <= 8192 else None
    if side:
        batch, (rows, columns) = value.shape[:-2], value.shape[-2:]
        other = max(
            min(
                n,
                4096 * min(rows, columns) // value.size,
                32 * writer.num_warps * 32 * min(rows, columns) // value.size,
            ),
            1,
        )
        m, n, k = (rows, other, columns) if side == "left" else (other, columns, rows)
    if k > 512:
        return compute.reshape(writer, value)
    product = Product(writer, k)
    left = (
        product.from_value(value, product.dtype) if side == "left" else product.operand((*batch, m, k), product.dtype)
    )
    dtype = product.right_dtype
    right = product.from_value(value, dtype) if side == "right" else product.operand((*batch, k, n), dtype)
    text = product.text(left, right, product.accumulator((*batch, m, n)))
    return writer.define(text, (*batch, m, n), product.result, product.sum_bound + 7)


def matmul_loop(writer):
    batch, m, n, k = choose_sides(writer)
    product = Product(writer, k, control.MOST_TRIPS)
    total = writer.keep(product.accumulator((*batch, m, n)))
    total.bound = product.sum_bound + 7
    fixed = product.operand((*batch, m, k), product.dtype) if writer.chance(0.15) else None
    with control.loop(writer):
        left = fixed or product.operand((*batch, m, k), product.dtype, len(batch) + 1)
        right = product.operand((*batch, k, n), product.right_dtype, len(batch))
        start = f"-{total.text}" if writer.chance(0.15) else total.text
        update = f"{total.text} = {product.text(left, right, start)}"
        if writer.chance(0.1):
            with writer.body(f"if {control.scalar_condition(writer)}:"):
                writer.emit(update)
        else:
            writer.emit(update)
        if writer.chance(0.1):
            memory.store(writer, writer.find())
        if writer.chance(0.25):  # The end of a tile, in a loop that was flattened by hand.
            with writer.body(f"if {control.scalar_condition(writer)}:"):
                memory.store(writer, total)
                fresh = writer.choice([product.accumulator(total.shape), Value(f"-{total}", total.shape, total.dtype)])
                writer.emit(f"{total.text} = {fresh}")
            if writer.chance(0.15):
                with writer.body("else:"):
                    memory.store(writer, total)
    total.is_used = False


def scaled_loop(writer):
    """Block-scaled products, in the shapes that have instructions of their own and in those that do not."""
    m, n = writer.choice([16, 64, 128, 128, 128, 256]), writer.choice([8, 32, 128, 128, 128, 256])
    while m * n > min(writer.num_warps * 32 * 128, 128 * 256):
        m, n = (m // 2, n) if m > n else (m, n // 2)
    k, group = writer.choice([32, 64, 128, 128, 256]), writer.choice([16, 32, 32, 32])
    share_of_fp4 = writer.choice([0, 0.5, 1])

    def operand(lines):
        is_fp4 = group == 16 or writer.chance(share_of_fp4)
        dtype = U8 if is_fp4 else writer.choice(FP8)
        codes = memory.load(writer, (lines, k // 2 if is_fp4 else k), dtype, 255 if is_fp4 else 3, 1)
        odd = f"({memory.load(writer, (lines, k // group), U8, 3, 1)} & 1)"
        scales = f"({odd} * 2 + 2).to(tl.float32).to({E4M3})" if group == 16 else f"({odd} + 128)"
        return codes, f"{scales}, {({U8: 'e2m1', E4M3: 'e4m3', E5M2: 'e5m2'})[dtype]!r}"

    total = writer.define(f"tl.zeros(({m}, {n}), tl.float32)", (m, n), F32, control.MOST_TRIPS * k * 24**2)
    with control.loop(writer):
        (left, left_scales), (right, right_scales) = operand(m), operand(n)
        product = f"tl.dot_scaled({left}, {left_scales}, tl.trans({right}), {right_scales}"
        writer.emit(f"{total.text} {writer.choice([f'= {product}, {total.text})', f'+= {product})'])}")
    total.is_used = False


def attention_loop(writer):
    """Two chained products, with a row statistic that rescales the accumulator between them."""
    _, m, n, depth = choose_sides(writer)
    n = min(n, max(writer.num_warps * 32 * 32 // m, 16))
    first, second = Product(writer, depth), Product(writer, n, control.MOST_TRIPS)
    queries = writer.keep(first.operand((m, depth), first.dtype))
    total = writer.keep(second.accumulator((m, depth)))
    peak = writer.define(f"tl.full(({m},), -9, tl.float32)", (m,), F32, first.sum_bound + 9)
    total.bound = second.sum_bound + 7
    with control.loop(writer):
        keys = first.operand((depth, n), first.right_dtype, 1)
        scores = writer.keep(
            writer.cast(Value(f"tl.dot({queries}, {keys}{first.options})", (m, n), first.result, first.sum_bound), F32)
        )
        if writer.chance(0.4):
            causal = f"tl.arange(0, {m})[:, None] >= {writer.loop.text} + tl.arange(0, {n})[None, :]"
            scores = writer.define(f"tl.where({causal}, {scores}, -1.0)", (m, n), F32, scores.bound)
        writer.emit(f"{peak.text} = tl.maximum({peak.text}, tl.max({scores}, 1))")
        weights = Value(f"({scores} - {peak.text}[:, None])", (m, n), F32, 2 * peak.bound)
        scale = writer.cast(writer.tame(Value(peak.text, (m,), F32, peak.bound), 1), second.result)
        scaled = f"{total.text} * {scale}[:, None]" if writer.chance(0.7) else total.text
        values = second.operand((n, depth), second.right_dtype, 0)
        writer.emit(f"{total.text} = {second.text(second.from_value(weights, second.dtype), values, scaled)}")
    total.is_used = False
