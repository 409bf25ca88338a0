"""Undefined values, zero divisors, promises and assertions."""

import numpy as np
import pytest

import tilec
import tilec.language as tl
from tilec.check import fresh_memory


def findings(launch, **options):
    with tilec.check(raises=False, **options) as report:
        launch()
    return report.findings


def kinds(launch, **options):
    return [finding.kind for finding in findings(launch, **options)]


@tilec.jit
def transformed(x, out, kept, HOW: tl.constexpr):
    """Rows from 3 on are undefined. The first `kept` rows of the result are stored."""
    r, c = tl.arange(0, 16)[:, None], tl.arange(0, 16)[None, :]
    tile = tl.load(x + r * 16 + c, r < 3)
    if HOW == "dot":
        tile = tl.dot(tile, tl.full((16, 16), 1, tl.float32))
    elif HOW == "scan":
        tile = tl.cumsum(tile, 0)
    elif HOW == "reduce":
        tile += tl.max(tile, 1)[:, None]
    elif HOW == "trans":
        tile = tl.trans(tl.trans(tile) * 2)
    elif HOW == "join":
        tile, _ = tl.split(tl.join(tile, tl.trans(tile)))
    elif HOW == "gather":
        tile = tl.gather(tile, 15 - c + 0 * r, 1)
    elif HOW == "flip":
        tile = tl.flip(tl.flip(tile, 0) + 1, 0)
    elif HOW == "loop":
        for _ in range(kept):
            tile *= 2
    tl.store(out + r * 16 + c, tile, r < kept)


@pytest.mark.parametrize("how", ["dot", "scan", "reduce", "trans", "join", "gather", "flip", "loop"])
def test_undefined_lanes_are_followed_exactly(how):
    x, out = np.ones((16, 16), "float32"), np.zeros((16, 16), "float32")
    assert kinds(lambda: transformed[(1,)](x, out, 3, how)) == []
    [finding] = findings(lambda: transformed[(1,)](x, out, 4, how))
    assert (finding.kind, finding.origin, finding.lane) == ("uninitialized", "masked-lane", (3, 0))
    assert "tl.load" in finding.notes[0].place.excerpt
    assert kinds(lambda: transformed[(1,)](x, out, 4, how), suppress=["masked-lane"]) == []


@pytest.mark.parametrize("guarded", [False, True])
def test_a_false_mask_hides_an_undefined_comparison(guarded):
    @tilec.jit
    def positives(x, n, GUARDED: tl.constexpr):
        i = tl.arange(0, 8)
        wanted = tl.load(x + i, i < n) > 0
        tl.store(x + i, 0, (i < n) & wanted if GUARDED else wanted)

    assert kinds(lambda: positives[(1,)](np.ones(8, "int32"), 5, guarded)) == ([] if guarded else ["uninitialized"])


def test_an_undefined_branch_is_reported_once():
    @tilec.jit
    def count(x, n):
        for i in range(tl.load(x, n > 0), 3):
            tl.store(x + i, i)

    [finding] = findings(lambda: count[(1,)](np.ones(8, "int32"), 0))
    assert "a branch" in finding.message


def test_a_zero_divisor_matters_only_where_the_result_is_used():
    @tilec.jit
    def divide(x, first):
        i = tl.arange(0, 4)
        quotient = 12 % i
        tl.store(x + i, tl.where(i >= first, quotient, 0))

    assert kinds(lambda: divide[(2,)](np.zeros(4, "int32"), 2)) == []
    [finding] = findings(lambda: divide[(2,)](np.zeros(4, "int32"), 0))
    assert (finding.kind, finding.count) == ("division-by-zero", 2)
    assert "12 % i" in finding.place.excerpt


@pytest.mark.parametrize(
    "hint, good, bad", [("multiple", 16, 20), ("constancy", 8, 6), ("assume", 2, 0), ("count", 2, -2)]
)
def test_promises(hint, good, bad):
    @tilec.jit
    def promise(value, HINT: tl.constexpr):
        i = tl.arange(0, 16)
        if HINT == "multiple":
            tl.max_contiguous(tl.multiple_of(value + i, 16), 16)
        elif HINT == "constancy":
            tl.max_constancy(i // value, 4)
        elif HINT == "count":
            tl.assume(min(value, 4) >= 0)
        else:
            tl.assume(value > 0)

    assert kinds(lambda: promise[(1,)](good, hint)) == []
    assert kinds(lambda: promise[(1,)](bad, hint)) == ["false-hint"]


def test_a_pointer_is_as_aligned_as_it_would_be_on_a_gpu():
    @tilec.jit
    def promise(x):
        tl.multiple_of(x + tl.arange(0, 64), 256)

    pool = np.zeros(256, "float32")
    start = -pool.ctypes.data % 256 // 4 + 4
    x = np.frombuffer(memoryview(pool)[start : start + 128], "float32")
    assert kinds(lambda: promise[(1,)](x)) == []
    assert kinds(lambda: promise[(1,)](x[4:])) == ["false-hint"]


def test_assertions_are_checked_without_debug():
    @tilec.jit
    def guarded(x):
        tl.device_assert(tl.program_id(0) < 2, "too many")
        tl.store(x + tl.program_id(0), 1)

    [finding] = findings(lambda: guarded[(5,)](np.zeros(2, "int32")))
    assert (finding.kind, finding.program_id, finding.count) == ("assert", (2, 0, 0), 3)


@tilec.jit
def copy(source, target, n):
    i = tl.arange(0, 64)
    tl.store(target + i, tl.load(source + i, i < n), i < n)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("dtype", ["bool", "int8", "int16", "float16", "bfloat16", "int32", "float32", "float64"])
@pytest.mark.parametrize("writer", ["torch", "numpy", "kernel"])
def test_any_write_initialises_empty_memory(torch, dtype, writer):
    dtype = getattr(torch, dtype)

    def launch(n):
        x = torch.empty(64, dtype=dtype)
        if writer == "torch":
            x[:16] = 1
        elif writer == "numpy":
            x[:16].view(torch.uint8).numpy()[:] = 1
        else:
            copy[(1,)](torch.ones(16, dtype=dtype), x, 16)
        copy[(1,)](x, torch.empty_like(x), n)

    assert kinds(lambda: launch(16)) == []
    [finding] = findings(lambda: launch(17))
    assert (finding.origin, finding.lane, finding.argument.name) == ("empty-memory", (16,), "source")
    assert "torch.empty(64" in finding.notes[-1].place.excerpt


def test_every_way_to_allocate_is_tracked_and_then_put_back(torch):
    original, like = torch.empty, torch.ones(64)
    makers = [lambda: torch.empty_like(like), lambda: like.new_empty(64), lambda: torch.empty_strided((64,), (1,))]
    for make in makers:
        assert kinds(lambda make=make: copy[(1,)](make(), like.clone(), 64)) == ["uninitialized"]
    with tilec.check(), torch.device("meta"):
        assert torch.empty(3).is_meta
    assert torch.empty is original


def test_an_atomic_on_empty_memory(torch):
    @tilec.jit
    def total(out):
        tl.atomic_add(out, 1.0)

    assert kinds(lambda: total[(4,)](torch.empty(1))) == ["uninitialized"]
    assert kinds(lambda: total[(4,)](torch.empty(1).zero_())) == []


def test_a_large_storage_is_tracked_by_page(torch):
    def launch(row):
        x = torch.empty(4, fresh_memory.LARGEST_FILLED // 8)
        x[1, :64] = 1
        copy[(1,)](x[row], torch.zeros(64), 64)

    assert kinds(lambda: launch(1)) == []
    assert kinds(lambda: launch(2)) == ["uninitialized"]
