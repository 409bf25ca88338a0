"""Branches, loops and leaving them early. Most cases run the same source as Python, for the answer."""

import random as python_random
import textwrap

import numpy as np
import pytest
from language.kernels import assert_matches, check, define, kernel, random

CASES = {
    "elif": """
        if n < 3:
            r = 1
        elif n % 2:
            r = n
        else:
            r = -n
        return r""",
    "conditional": """
        return (n if n > 4 else -1) + (7 if n else 9)""",
    "early returns": """
        if n < 2:
            return 0
        m = n * n
        if m > 50:
            return m
        return -m""",
    "set beside a return": """
        if n > 5:
            return 1
        else:
            m = n + 2
        return m""",
    "steps": """
        t = 0
        for i in range(n, 20, 3):
            t = t * 3 + i
        return t""",
    "downward": """
        t = 0
        for i in range(n, -3, -2):
            t = t * 3 + i
        return t""",
    "triangular": """
        t = 0
        for i in range(n):
            for j in range(i, n):
                t += i * j
        return t""",
    "swap": """
        a, b = 0, 1
        for _ in range(n):
            a, b = b, a + b
        return a""",
    "tuple state": """
        s = (0, (1, n))
        for i in range(n):
            s = (s[0] + s[1][0], (i, s[1][1]))
        return s[0] + s[1][1]""",
    "changed variable": """
        t = 0
        for i in range(n):
            i += 2
            t += i
        return t""",
    "variable afterwards": """
        i = -1
        for i in range(n):
            if i * i > 20:
                break
        return i""",
    "variable reused": """
        k = t = 7
        for i in range(n):
            t += k
            for k in range(i):
                t += 1
        return t""",
    "variable shadows a constant": """
        t = 0
        for k in (1, 2):
            t += k
        for i in range(n):
            for k in range(i):
                t += k
        return t""",
    "while": """
        t = 0
        while n > 0:
            t += n
            n -= 2
        return t""",
    "while true": """
        while True:
            n += 3
            if n % 7 == 0:
                break
        return n""",
    "continue": """
        t = 0
        for i in range(n):
            if i % 3 == 1:
                continue
            t += i
        return t""",
    "downward break": """
        t = 0
        for i in range(15, 0, -4):
            if i < n:
                break
            t += i
        return t""",
    "break near the limit": """
        t = 0
        for i in range(2147483600, 2147483647, 20):
            if t == n:
                break
            t += 1
        return t""",
    "search": """
        for i in range(9):
            for j in range(i):
                if i * j == n:
                    return 10 * i + j
        return -1""",
    "loop else": """
        for i in range(2, n):
            if n % i == 0:
                break
        else:
            return 0
        return 1""",
    "unrolled break": """
        t = 0
        for i in (1, 2, 3, 4):
            if i == n:
                continue
            if i + 5 > n > 4:
                break
            t += i
        return t""",
    "walrus": """
        if (m := n * 2) > 10:
            m += 1
        return m""",
}
CASES = {name: textwrap.dedent(body) for name, body in CASES.items()}


def assert_runs_as_python(device, body):
    function = define("@triton.jit\ndef function(n):\n" + textwrap.indent(body, "    "))["function"]
    out = device.empty(16, "int32")
    kernel("out", "tl.store(out + tl.program_id(0), function(tl.program_id(0)))", function=function)[(16,)](
        out, num_warps=1
    )
    assert out.tolist() == [function.fn(n) for n in range(16)], body


@pytest.mark.parametrize("name", CASES)
def test_scalar_programs(device, name):
    assert_runs_as_python(device, CASES[name])


def random_block(generator, depth, in_loop):
    """Statements on a, b and c, which stay small and non-negative so that Python's arithmetic is the kernel's."""
    lines = []
    for _ in range(generator.randint(1, 3)):
        x, y = generator.choices("abc", k=2)
        test = f"({x} + {y}) % {generator.randint(2, 5)} == 0"
        kind = generator.choice(["set", "set", "leave"] + ["if", "if", "for", "while", "unrolled"] * (depth < 3))
        if kind == "set":
            lines.append(f"{x} = ({x} * 3 + {y} + {generator.randint(0, 9)}) % 101")
            continue
        if kind == "leave":
            leave = generator.choice([f"return {x}", "return 7"] + ["break", "continue"] * 2 * in_loop)
            lines += [leave] if depth and generator.random() < 0.3 else [f"if {test}:", f"    {leave}"]
            continue
        lines += {
            "if": [f"if {test}:"],
            "for": [f"for i{depth} in range({x} % 4):", f"    {y} += i{depth}"],
            "while": [f"k{depth} = {x} % 4", f"while k{depth} > 0:", f"    k{depth} -= 1"],
            "unrolled": [f"for u{depth} in (1, 2):", f"    {y} += u{depth}"],
        }[kind]
        lines += ["    " + line for line in random_block(generator, depth + 1, in_loop or kind != "if")]
        if generator.random() < (0.5 if kind == "if" else 0.2):
            lines += ["else:"] + ["    " + line for line in random_block(generator, depth + 1, in_loop)]
    return lines


@pytest.mark.parametrize("first_seed", range(0, 60, 10))
def test_random_programs(device, first_seed):
    for seed in range(first_seed, first_seed + 10):
        block = random_block(python_random.Random(seed), 0, False)
        assert_runs_as_python(device, "\n".join(["a, b, c = n, 1, 2", *block, "return a + 1000 * b + 100000 * c"]))


@pytest.mark.parametrize("num_warps", [1, 4])
def test_tiles_flow_through_branches_and_loops(device, num_warps):
    setup = """
        total = tl.zeros_like(x)
        for i in range(10):
            if i % 2 == 0:
                x = x.T + 1
            elif tl.max(total) > limit:
                break
            total += x
        while tl.sum(x) > 0:
            x -= tl.arange(0, 32)[None, :]
    """
    start = x = random((32, 32), "int32", 0, 99)
    total = np.zeros_like(x)
    for i in range(10):
        if i % 2 == 0:
            x = x.T + 1
        elif total.max() > 400:
            break
        total += x
    while x.sum() > 0:
        x = x - np.arange(32, dtype="int32")
    check(device, {"total": total, "x": x}, {"x": start, "limit": np.int32(400)}, setup=setup, num_warps=num_warps)


def test_return_ends_the_program(device):
    body = """
        program = tl.program_id(0)
        if program == 0:
            return
        for i in range(4):
            if i == program:
                return
            tl.store(out + (program * 4 + i) * 64 + tl.arange(0, 64), tl.sum(tl.arange(0, 256)))
    """
    out = device.zeros((6, 4, 64), "int32")
    kernel("out", body)[(6,)](out)
    assert_matches(out, np.broadcast_to(np.tri(6, 4, -1, "int32")[..., None] * 32640, out.shape))


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64"])
def test_the_loop_variable_has_the_type_of_its_bounds(device, dtype):
    bounds = np.array(np.iinfo(dtype).max - 20, dtype), np.array(np.iinfo(dtype).max - 9, dtype), np.array(4, dtype)
    setup = "last = start\nfor i in tl.range(start, stop, step, num_stages=2, loop_unroll_factor=2):\n    last = i"
    check(device, {"last": bounds[0] + 8}, dict(zip(["start", "stop", "step"], bounds, strict=True)), setup=setup)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("step", [2, 7, 1024])
def test_a_loop_ends_where_its_next_index_would_wrap(device, dtype, step):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    bounds = [(low, low + 1), (low, low + 15), (low + 3, low + 2050), (high - 1, high), (high - 2050, high), (-9, 9)]
    body = f"""
        at, trips = 2 * tl.program_id(0), 0
        for _ in range(tl.load(bounds + at), tl.load(bounds + at + 1), {step}):
            trips += 1
        tl.store(out + tl.program_id(0), trips)
    """
    out = device.empty(len(bounds), "int32")
    kernel("bounds, out", body)[(len(bounds),)](device.array(bounds, dtype), out)
    assert out.tolist() == [len(range(start, stop, step)) for start, stop in bounds]


def test_a_carried_tile_may_start_with_equal_elements_and_stay_so_or_not(device):
    setup = """
        columns = tl.arange(0, 64)[None, :]
        by_group, by_element = tl.zeros_like(x), tl.zeros_like(x)
        for i in range(trips):
            by_group += (columns < i * 16).to(tl.int32)
            if i % 2 == 1:
                by_element += x * by_group
    """
    x = random((8, 64), "int32", 0, 99)
    counts = np.cumsum([np.broadcast_to(np.arange(64) < i * 16, x.shape) for i in range(4)], 0, "int32")
    expected = {"by_group": counts[3], "by_element": x * (counts[1] + counts[3])}
    check(device, expected, {"x": x, "trips": np.int32(4)}, setup=setup, num_warps=1)


@pytest.mark.parametrize("n", [1, 5])
def test_an_argument_specialised_to_one_may_still_change(device, n):
    body = "total = n.to(tl.int64) * 0\nwhile n < 20:\n    total += n\n    n *= 2\ntl.store(out, total)"
    out = device.empty(1, "int64")
    kernel("out, n", body)[(1,)](out, n)
    assert out[0] == {1: 31, 5: 15}[n]


def test_untaken_branches_are_never_typed(device):
    setup = """
        if x.dtype == tl.float32 and x.shape[0] == 4:
            y = x + 1
        else:
            y = tl.no_such_function(x)
            raise NotImplementedError
        for i in tl.static_range(1, 3):
            width: tl.constexpr = 2**i
            y += tl.sum(tl.arange(0, width))
    """
    check(device, {"y": np.full(4, 8, "float32")}, {"x": np.zeros(4, "float32")}, setup=setup)


@pytest.mark.parametrize("bounds", [(88, -1, -8), (7, 0, -1), (5, 10, -3), (0, 9, 2), (2**31 - 1, -(2**31), -(2**30))])
@pytest.mark.parametrize("ending", ["pass", "if i == 99: break"])
def test_a_step_that_is_negative_at_run_time_counts_down(device, bounds, ending):
    body = f"""
        count = 0
        for i in range(tl.load(x), tl.load(x + 1), tl.load(x + 2)):
            tl.store(out + count, i)
            count += 1
            {ending}
    """
    out = device.full(16, -7, "int32")
    kernel("x, out", body)[(1,)](device.array(bounds, "int32"), out)
    assert out.tolist() == [*range(*bounds), *[-7] * 16][:16]
