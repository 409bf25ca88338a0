"""Seeded random calls with awkward arguments. Each gives what PyTorch gives, or is refused where it refuses."""

import math
import random
import warnings

import pytest
import torch

import tilec
from tilec import ops

DTYPES = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
DTYPES += [torch.float16, torch.bfloat16, torch.float32, torch.float64]
NUMBERS = [0, 1, -1, 2, True, False, 127, 128, -129, 255, 300, 70000, 2**31, -(2**40), 2**63 - 1, 2**63]
NUMBERS += [0.0, -0.0, 0.5, -1.5, 1e5, 1e39, math.inf, -math.inf, math.nan]
SHAPES = [(), (1,), (5,), (0,), (3, 5), (3, 1), (0, 5), (3, 0)]
DIMS = [None, 0, -1, 1, 2, -3, [], (), [0], [0, 1], [0, 0], [-1, 0]]
CALLS = 150

UNARY = "abs neg sign reciprocal sqrt floor ceil trunc round relu sigmoid exp log isnan logical_not tanh"
BINARY = "mul div pow maximum minimum atan2 eq ne lt le gt ge logical_and logical_or bitwise_and bitwise_xor"
REDUCTIONS = "sum nansum prod mean amax amin any all argmax argmin var std logsumexp"


class Draw(random.Random):
    def tensor(self, dtype=None, shape=None):
        dtype = dtype or self.choice(DTYPES)
        shape = self.choice(SHAPES) if shape is None else shape
        pool = [0, 1, 2, 3, 100] + [-1, -100] * dtype.is_signed + [0.5, math.inf, math.nan] * dtype.is_floating_point
        return torch.tensor(self.choices(pool, k=math.prod(shape))).to(dtype).reshape(shape)

    def number(self):
        return self.choice(NUMBERS)

    def operand(self, like):
        return self.number() if self.random() < 0.6 else self.tensor(self.choice([like.dtype, None]))

    def maybe(self, **options):
        return {name: value for name, value in options.items() if self.random() < 0.6}


def unary(draw):
    return draw.choice(UNARY.split()), [draw.tensor()], {}


def binary(draw):
    name, x = draw.choice(BINARY.split()), draw.tensor()
    takes_numbers = not name.startswith(("logical", "max", "min", "atan2"))
    return name, [x, draw.operand(x) if takes_numbers else draw.tensor()], {}


def scaled(draw):
    x = draw.tensor()
    return draw.choice(["add", "sub", "rsub"]), [x, draw.operand(x)], draw.maybe(alpha=draw.number())


def ternary(draw):
    x = draw.tensor()
    others = [draw.tensor(x.dtype, x.shape) for _ in range(2)]
    return draw.choice(
        [
            (draw.choice(["addcmul", "addcdiv"]), [x, *others], draw.maybe(value=draw.number())),
            ("lerp", [x, draw.choice([others[0], draw.tensor()]), draw.choice([others[1], draw.number()])], {}),
            ("where", [draw.tensor(torch.bool, x.shape), x, draw.operand(x)], {}),
            ("leaky_relu", [x, draw.number()], {}),
        ]
    )


def bounded(draw):
    x = draw.tensor()
    name = draw.choice(["clamp", "clamp_min", "clamp_max"])
    # What PyTorch makes of a bound that is NaN depends on the tensor's length.
    draw.number = lambda: draw.choice(NUMBERS[:-1])
    return (
        (name, [x], draw.maybe(min=draw.number(), max=draw.number()))
        if name == "clamp"
        else (name, [x, draw.operand(x)], {})
    )


def reduced(draw):
    name, dim = draw.choice(REDUCTIONS.split()), draw.choice(DIMS)
    if name in ("prod", "argmax", "argmin") and isinstance(dim, (list, tuple)):
        dim = 0
    if name == "logsumexp" and dim is None:
        dim = -1
    return name, [draw.tensor()], {} if dim is None else {"dim": dim, **draw.maybe(keepdim=True)}


def along(draw):
    return draw.choice(["cumsum", "softmax", "log_softmax"]), [draw.tensor(), draw.choice([0, -1, 1, 2])], {}


def product(draw):
    dtype, (m, k, n) = draw.choice([torch.float32, torch.float64]), draw.choices([0, 1, 3], [1, 1, 4], k=3)
    addend = draw.tensor(dtype, draw.choice([(), (n,), (m, n), (m, 1), (2, m, n), (7,)]))
    factors = {"alpha": draw.choice([0, 0.0, 2, -0.5]), "beta": draw.choice([0, 0.0, 2, -0.5])}
    return "addmm", [addend, draw.tensor(dtype, (m, k)), draw.tensor(dtype, (k, n))], draw.maybe(**factors)


def outcome(function, args, kwargs):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return function(*args, **kwargs)
    except (RuntimeError, IndexError, TypeError, ValueError, OverflowError) as error:
        return error


def disagreement(got, expected):
    if isinstance(got, Exception) or isinstance(expected, Exception):
        return None if isinstance(got, Exception) == isinstance(expected, Exception) else f"{got!r}, not {expected!r}"
    tolerance = {"rtol": 2e-2, "atol": 1e-3} if expected.dtype.is_floating_point else {}
    try:
        torch.testing.assert_close(got, expected, equal_nan=True, **tolerance)
    except AssertionError:
        return f"{got!r}, not {expected!r}"
    return None


@pytest.mark.parametrize("make", [unary, binary, scaled, ternary, bounded, reduced, along, product])
def test_awkward_calls_agree_with_pytorch(make):
    faults = []
    for seed in range(CALLS):
        name, args, kwargs = make(Draw(seed))
        reference = getattr(torch, name, None) or getattr(torch.nn.functional, name)
        expected = outcome(reference, args, kwargs)
        if isinstance(expected, NotImplementedError) and "_cpu" in str(expected):
            continue
        with tilec.using_device("cpu"):
            direct = outcome(getattr(ops, name), args, kwargs)
            with ops.enable():
                routed = outcome(reference, args, kwargs)
        # Called directly, an operator may say that it lacks a case which PyTorch has.
        fault = disagreement(routed, expected) or (
            None if isinstance(direct, NotImplementedError) else disagreement(direct, expected)
        )
        faults += [f"seed {seed}: {name} of {args}, {kwargs} gives {fault}"] if fault else []
    assert not faults, "\n".join(faults)
