"""Loops of several dots that share operands and feed each other, as the backward pass of attention does.

They try the rules for leaving a dot running: its accumulator may be read, scaled, swapped or multiplied meanwhile.
"""

from fuzz.generator import control, memory
from fuzz.generator.dots import Product
from fuzz.generator.writer import Value

MOST_STEPS = 4


class Web:
    def __init__(self, writer):
        self.writer = writer
        rows = writer.choice([64, 128] if writer.num_warps >= 8 else [64] if writer.num_warps == 4 else [16, 32])
        self.sides = [rows, rows, min(writer.choice([32, 64, 64]), rows)]
        self.product = Product(writer, rows, control.MOST_TRIPS * MOST_STEPS)
        self.totals = []
        for _ in range(writer.choice([1, 1, 2, 2, 3])):
            total = writer.keep(self.product.accumulator((writer.choice(self.sides), self.sides[-1])))
            total.bound = self.product.sum_bound + 7
            self.totals.append(total)
        shapes = [(writer.choice(self.sides), self.sides[-1]) for _ in range(writer.randint(0, 2))]
        self.invariants = [writer.keep(self.product.operand(shape, self.product.dtype)) for shape in shapes]
        for value in self.invariants:
            value.bound = self.product.bound
        self.known = list(self.invariants)
        """What this trip has loaded or computed, which later dots may take."""

    def operand(self, shape):
        writer, product = self.writer, self.product
        pool = self.known + (self.totals if writer.chance(0.2) else [])
        fitting = [value for value in pool if value.shape in (shape, shape[::-1])]
        if not fitting or writer.chance(0.35):
            self.known.append(writer.keep(product.operand(shape, product.dtype, writer.randrange(2))))
            return self.known[-1]
        found = fitting[-1] if writer.chance(0.6) else writer.choice(fitting)
        value = product.from_value(found, product.dtype)
        if value.shape == shape and (shape[0] != shape[1] or writer.chance(0.7)):
            return value
        return Value(f"tl.trans({value})", shape, value.dtype, value.bound)

    def operands(self, shape):
        depth = self.writer.choice(self.sides)
        return self.operand((shape[0], depth)), self.operand((depth, shape[1]))

    def accumulate(self):
        total = self.writer.choice(self.totals)
        alike = [each for each in self.totals if each.shape == total.shape]
        start = self.writer.choice(alike) if self.writer.chance(0.15) else total
        self.writer.emit(f"{total.text} = {self.product.text(*self.operands(total.shape), start.text)}")

    def multiply(self):
        shape, product = (self.sides[0], self.sides[-1]), self.product
        left, right = self.operands(shape)
        text = f"tl.dot({left}, {right}{product.options})"
        self.known.append(self.writer.define(text, shape, product.result, product.sum_bound))

    def rescale(self):
        writer, total = self.writer, self.writer.choice(self.totals)
        fitting = [value for value in self.known if value.shape[0] == total.shape[0]]
        if not fitting:
            return writer.emit(f"{total.text} = -{total.text}")
        source = self.product.from_value(fitting[-1], self.product.result)
        signs = f"tl.where(tl.sum({source}, 1) > 0, 1, -1).to({total.dtype})"
        return writer.emit(f"{total.text} *= {signs}[:, None]")

    def swap(self):
        """Two accumulators trade places, or an operand from before the loop is replaced for the next trip."""
        writer = self.writer
        first, second = writer.choice(self.totals), writer.choice(self.totals)
        if first is not second and first.shape == second.shape:
            writer.emit(f"{first.text}, {second.text} = {second.text}, {first.text}")
        elif self.invariants:
            replaced = writer.choice(self.invariants)
            writer.emit(f"{replaced.text} = {self.operand(replaced.shape)}")

    def watch(self):
        memory.store(self.writer, self.writer.choice(self.totals + self.known))

    def step(self, action):
        if not self.writer.chance(0.07):
            return action()
        known = list(self.known)
        with self.writer.body(f"if {control.scalar_condition(self.writer)}:"):
            action()
        self.known = known
        return None


def dot_web_loop(writer):
    web = Web(writer)
    with control.loop(writer):
        for _ in range(writer.randrange(MOST_STEPS)):
            web.step(writer.pick({web.accumulate: 4, web.multiply: 5, web.rescale: 2, web.swap: 1, web.watch: 0.7}))
        web.step(web.accumulate)
        if writer.chance(0.2):
            web.step(writer.choice([web.rescale, web.swap, web.watch]))
    for total in web.totals:
        total.is_used = False
