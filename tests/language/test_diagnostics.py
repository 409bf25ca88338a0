"""A faulty kernel gets its place, the offending value and the chain of calls."""

import numpy as np
import pytest
from language.kernels import define, kernel

import tilec

PRELUDE = "i = tl.arange(0, 16)\nh = i.to(tl.float16)\nm = tl.zeros((16, 32), tl.float16)\n"

# The statements, the text that the carets mark, and a part of the report.
FAULTS = [
    ("tl.arange(0, n)", "tl.arange(0, n)", "got a run-time int32"),
    ("c = 16\ntl.arange(0, c)", "tl.arange(0, c)", "write `name: tl.constexpr"),
    ("tl.zeros((2048, 1024), tl.int8)", "tl.zeros((2048, 1024), tl.int8)", "at most 1048576 elements"),
    ("y = 1 + (i + m)", "i + m", "[16] and [16, 32]"),
    ("i + missing", "missing", "'missing' is not defined"),
    ("tl.cidv(n, 2)", "tl.cidv", "has no attribute 'cidv'"),
    ("i.to(tl.int8) + 300", "i.to(tl.int8) + 300", "300 is out of range for int8"),
    ("i & 0xFFFFFFFF", "i & 0xFFFFFFFF", "4294967295 is out of range for int32"),
    ("i % i.to(tl.uint32)", "i % i.to(tl.uint32)", "different signedness"),
    ("h // 2", "h // 2", "tl.floor(a / b)"),
    ("i**2", "i**2", "libdevice.pow"),
    ("p + 0.5", "p + 0.5", "pointer<fp32> and fp32"),
    ("i and n", "i and n", "needs boolean"),
    ("1 // 0", "1 // 0", "division by zero"),
    ("tl.exp(h)", "tl.exp(h)", ".to(tl.float32)"),
    ("libdevice.tanh(h)", "libdevice.tanh(h)", "it takes (fp32) or (fp64)"),
    ("h.to(tl.int32, bitcast=True)", "h.to(tl.int32, bitcast=True)", "fp16 has 16 bits and int32 has 32"),
    ("i.to(tl.float8e4b8)", "i.to(tl.float8e4b8)", "not supported in this architecture"),
    ("i[0.5]", "i[0.5]", "indexed by integers, slices"),
    ("i.shape[0] = 1", "i.shape", "cannot be assigned to"),
    ("(1, 2)[n]", "(1, 2)[n]", "tl.static_range"),
    ("a, b, c = 1, 2", "a, b, c", "2 values into 3 names"),
    ("m.reshape(64, 4)", "m.reshape(64, 4)", "512 elements"),
    ("tl.sum(m, 2)", "tl.sum(m, 2)", "invalid axis 2"),
    ("tl.sort(i, 1)", "tl.sort(i, 1)", "invalid axis 1"),
    ("tl.dot(m, m)", "tl.dot(m, m)", "inner extents 32 and 16"),
    ("tl.dot(m, m.T.to(tl.float32))", "tl.dot(m, m.T.to(tl.float32))", "operands of one type"),
    ("tl.load(n)", "tl.load(n)", "needs a pointer"),
    ("tl.load(p, maks=True)", "tl.load(p, maks=True)", "no parameter 'maks'"),
    ("tl.load(p, other=1)", "tl.load(p, other=1)", "no mask"),
    ("tl.load(p + i, i)", "tl.load(p + i, i)", "a mask must hold booleans"),
    ("tl.load(p, cache_modifier='.x')", "tl.load(p, cache_modifier='.x')", "one of '.ca', '.cg'"),
    ("tl.store(p, i)", "tl.store(p, i)", "a single pointer"),
    ("tl.store(p)", "tl.store(p)", "missing its argument 'value'"),
    ("tl.atomic_and(p, 1)", "tl.atomic_and(p, 1)", "does not support fp32"),
    ("if i > 0:\n    pass", "i > 0", "tl.where"),
    ("if n:\n    y = 1\ny + 1", "y", "only one side of the run-time branch on line 6"),
    ("if n:\n    i = h\ni + 1", "i", "fp16[16] on one side and a run-time int32[16]"),
    ("for k in range(n):\n    y = k\ny + 1", "y", "only inside the loop on line 6"),
    ("t = 0\nfor k in range(n):\n    t += h", "for k in range(n)", "'t' is a run-time int32 before this loop"),
    ("for k in range(1.5):\n    pass", "range(1.5)", "the float 1.5"),
    ("for k in tl.static_range(n):\n    pass", "tl.static_range(n)", "compile-time integer"),
    ("y = i if n else h", "i if n else h", "must have one type"),
    ("raise ValueError('no')", "raise ValueError('no')", "ValueError: no"),
    ("with n:\n    pass", "with n", "'with' is not supported"),
    ("math.sqrt(-1)", "math.sqrt(-1)", "ValueError"),
    ("tl.make_tensor_descriptor(p, [8], [2], [8])", None, "last stride must be the constant 1, got the integer 2"),
    ("tl.make_tensor_descriptor(p, [8, 8], [9, 1], [8, 8])", None, "stride 0 is 9 elements of 4 bytes"),
    ("tl.make_tensor_descriptor(p + 2, [8], [1], [8])", None, "this one is 8 past one"),
    ("tl.make_tensor_descriptor(p, [8], [1], [2])", None, "at least 16 bytes"),
    ("tl.make_tensor_descriptor(p, [8] * 6, [1] * 6, [4] * 6)", None, "1 to 5 axes"),
    ("tl.make_tensor_descriptor(p, [16], [1], [16]).atomic_max([0], h)", None, "does not support fp32"),
    ("tl.make_block_ptr(p, [8], [1], [0], [8], [0]).advance([1])", None, "is not used"),
]


def failure_of(function, *arguments):
    with pytest.raises(tilec.CompilationError) as caught:
        function[(1,)](*arguments)
    return caught.value


@pytest.mark.parametrize(("body", "marked", "words"), FAULTS, ids=[fault[0].replace("\n", ";") for fault in FAULTS])
def test_faults_are_marked_and_explained(body, marked, words):
    report = str(failure_of(kernel("p, n", PRELUDE + body), np.zeros(64, "float32"), 5))
    _, line, carets, *_ = report.splitlines()
    assert line[carets.index("^") : len(carets)] == (marked or body)
    assert words in report


def test_the_report_has_the_chain_of_calls():
    scope = define("""
        @triton.jit
        def columns(x, WIDTH):
            é = 1; return x + tl.arange(0, 8)[WIDTH]

        @triton.jit
        def layer_norm(x, N: tl.constexpr):
            columns(x, 3 * N)
    """)
    error = failure_of(scope["layer_norm"], np.zeros(1), 256)
    assert (error.line, error.column) == (3, 23)
    assert str(error).replace(error.file, "norm.py").splitlines() == [
        "norm.py:3:23: error: the index 768 is out of range for axis 0 of a tile of shape [8]",
        "    é = 1; return x + tl.arange(0, 8)[WIDTH]",
        "                      ^^^^^^^^^^^^^^^^^^^^^^",
        "  note: called from layer_norm (norm.py:7) with WIDTH=768",
        "  note: in the kernel layer_norm with N=256",
    ]


def test_a_static_assertion_has_its_own_type():
    error = failure_of(kernel("N: tl.constexpr", "tl.static_assert(N < 4, f'N is {N}')"), 9)
    assert isinstance(error, tilec.errors.CompileTimeAssertionFailure)
    assert "N is 9" in error.message


def test_returns_must_agree():
    source = "@triton.jit\ndef pick(n):\n    if n:\n        return tl.arange(0, 4)\n    return tl.arange(0, 8)"
    assert "must return one type" in failure_of(kernel("n", "pick(n)", **define(source)), 5).message


def test_a_const_pointer_cannot_be_stored_through():
    assert "constant pointer" in failure_of(kernel("p: tl.const", "tl.store(p + 1, 0)"), np.zeros(2)).message


def test_fp8e4nv_needs_sm_89():
    with tilec.using_device("cpu", "sm_80"):
        assert "sm_89" in failure_of(kernel("", "tl.zeros((4,), tl.float8e4nv)")).message


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("kernel(n)", "more than 200 levels"),
        ("for i in tl.static_range(10**12):\n    pass", "limit is 1000000 operations"),
        (
            "for i in tl.static_range(10**5):\n    n = n * n * n * n * n * n * n * n * n * n * n * n",
            "1000000 operations",
        ),
        ("for i in tl.static_range(10**5):\n    n = (n,)", "tuples nest more than 200"),
        ("for i in tl.static_range(99):\n    n: tl.constexpr = (n, n)", "at most 1000000 items"),
        ("(1,) * 10**10", "at most 1000000 items"),
    ],
)
def test_limits_are_refused_by_name(body, words):
    error = failure_of(kernel("n", body), 5)
    assert words in error.message
    assert len(str(error).splitlines()) < 25
