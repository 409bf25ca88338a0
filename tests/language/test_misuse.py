"""Random calls of the whole library, most of them wrong: each must compile to valid IR or be refused at its line."""

import inspect
import random

import numpy as np
import pytest
from language.kernels import kernel

import tilec
import tilec.language as tl

PRELUDE = """
i = tl.arange(0, 16)
f = i.to(tl.float32)
m = tl.zeros((16, 16), tl.float16)
b = tl.make_block_ptr(p, (n, 16), (16, 1), (0, 0), (16, 16), (1, 0))
d = tl.make_tensor_descriptor(p, [n, 16], [16, 1], [1, 16])
"""

TENSORS = "i f m n p p+i i<3 n>0 i[:,None] m.to(tl.float8e5) f.to(tl.float8e4b15) i.to(tl.uint8) i.to(tl.int64) "
TENSORS += "f.to(tl.float64) m.to(tl.bfloat16) m.to(tl.int8) tl.join(i,i) p.to(tl.pointer_type(p.dtype)) tl.arange(0,1)"
OTHERS = "0 1 -1 2 16 2**31 -2**63 2**100 0.5 1e300 float('nan') True None '' 'rtz' 'e2m1' 'fp16' () (0,) (0,0) (1,0) "
OTHERS += "(16,16) (n,1) (i,f) ((),) b d tl.int1 tl.int32 tl.float16 tl.void tl.float8e4b15 m.type p.dtype tl.add tl "
OTHERS += "range(n) range(3) {'a':1} (lambda*a:a[0]) (lambda*a:a[:2])"
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^", "<", "==", "in", "and", "or"]

FUNCTIONS = {
    f"tl.{name}": len(inspect.signature(value).parameters)
    for name, value in vars(tl).items()
    if hasattr(value, "__wrapped__") and name != "static_print"
}
TAKE_TWO = "len min max abs int float sum zip isinstance getattr list dict libdevice.pow"
TAKE_THREE = "d.load d.store d.gather d.scatter d.atomic_add tl.block_type tl.pointer_type"
FUNCTIONS |= dict.fromkeys(TAKE_TWO.split(), 2) | dict.fromkeys(TAKE_THREE.split(), 3)


def operand(generator, is_first=False):
    return generator.choice((TENSORS if generator.random() < (0.8 if is_first else 0.4) else OTHERS).split())


def statement(generator):
    x, y = operand(generator, True), operand(generator)
    if generator.random() < 0.75:
        name = generator.choice(list(FUNCTIONS))
        rest = [operand(generator) for _ in range(generator.randrange(max(FUNCTIONS[name], 1)))]
        return f"z = {name}({', '.join([x, *rest])})"
    return generator.choice(
        [
            f"z = ({y}) {generator.choice(OPERATORS)} ({x})",
            f"z = ({x}) {generator.choice(OPERATORS)} ({y})",
            f"z = ({x})[{y}], {generator.choice(['-', '~', 'not '])}({x})",
            f"z = ({x}) if n else ({y})",
            f"z: tl.constexpr = {y}\nfor k in range(n):\n    z = {operand(generator)}\n    if k: break",
            f"z: tl.constexpr = {y}\nif n:\n    z = {operand(generator)}\nw = z",
        ]
    )


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("seed", range(4))
def test_every_call_compiles_or_is_refused(seed):
    generator, memory = random.Random(seed), np.zeros(256, "float32")
    for _ in range(250):
        body = statement(generator)
        try:
            kernel("p, n", PRELUDE + body).warmup(memory, 5, grid=(1,))
        except tilec.CompilationError as error:
            assert error.line > 7, body
