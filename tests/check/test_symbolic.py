import importlib.util
import random

import numpy as np
import pytest

import tilec
import tilec.language as tl
from tilec.check import smt


def prove(launch):
    with tilec.check(symbolic=True, raises=False) as report:
        launch()
    return report


def verdicts(launch):
    return [access.verdict for access in prove(launch).accesses]


@pytest.mark.parametrize("wide", [False, True])
def test_a_launch_of_two_to_the_33_elements_on_meta_tensors(wide):
    torch = pytest.importorskip("torch")

    @tilec.jit
    def fill(x, n, WIDE: tl.constexpr):
        block = tl.program_id(0).to(tl.int64) if WIDE else tl.program_id(0)
        i = block * 1024 + tl.arange(0, 1024)
        tl.store(x + i, 0, i < n)

    n = 2**33 - 5
    report = prove(lambda: fill[(tilec.cdiv(n, 1024),)](torch.empty(n, device="meta"), n, wide))
    assert [finding.kind for finding in report.findings] == ([] if wide else ["index-overflow"])
    assert wide or report.findings[0].program_id[0] >= 2**21
    with pytest.raises(tilec.TritonError, match="--symbolic"), tilec.check():
        fill[(1,)](torch.empty(8, device="meta"), 8, wide)


@tilec.jit
def matmul(a, b, c, M, N, K, B: tl.constexpr, MASK_K: tl.constexpr):
    per_band = 8 * tl.cdiv(N, B)
    band, place = tl.program_id(0) // per_band, tl.program_id(0) % per_band
    height = min(tl.cdiv(M, B) - band * 8, 8)
    m = (band * 8 + place % height) * B + tl.arange(0, B)
    n = place // height * B + tl.arange(0, B)
    k = tl.arange(0, B)
    left, right = a + (m % M)[:, None] * K + k[None, :], b + k[:, None] * N + (n % N)[None, :]
    total = tl.zeros((B, B), tl.float32)
    for step in range(tl.cdiv(K, B)):
        live = k < K - step * B if MASK_K else k < B
        total += tl.dot(tl.load(left, live[None, :], 0), tl.load(right, live[:, None], 0))
        left += B
        right += B * N
    tl.store(c + m[:, None] * N + n[None, :], total, (m[:, None] < M) & (n[None, :] < N))


@pytest.mark.parametrize("size", [100, 9000])
def test_a_matmul_with_grouped_tiles_and_carried_pointers(size, monkeypatch):
    monkeypatch.setattr(smt, "solve", lambda script: (None, {}))
    a, b, c = (np.empty((size, size), "float16") for _ in range(3))
    grid = (tilec.cdiv(size, 32) ** 2,)
    assert verdicts(lambda: matmul[grid](a, b, c, size, size, size, 32, True)) == ["proven"] * 3
    assert verdicts(lambda: matmul[grid](a, b, c, size, size, size, 32, False)) == ["violated", "violated", "proven"]


@pytest.mark.parametrize("guard, verdict", [("none", "data-dependent"), ("mask", "proven"), ("clamp", "proven")])
def test_a_loaded_index_is_never_clean_unless_the_kernel_bounds_it(guard, verdict):
    @tilec.jit
    def pick(table, indices, n, GUARD: tl.constexpr):
        index = tl.load(indices + tl.arange(0, 4))
        if GUARD == "clamp":
            index = tl.minimum(tl.maximum(index, 0), n - 1)
        tl.store(table + index, 0, (index >= 0) & (index < n) if GUARD == "mask" else None)

    table = np.ones(10, "float32")
    report = prove(lambda: pick[(1,)](table, np.zeros(4, "int32"), 10, guard))
    assert [access.verdict for access in report.accesses] == ["proven", verdict]
    assert [finding.kind for finding in report.findings] == ([] if verdict == "proven" else [verdict])
    assert table.all()


def test_early_returns_and_while_loops_bound_an_access():
    @tilec.jit
    def strided(x, rows, n):
        if tl.program_id(0) >= rows:
            return
        i = 0
        while i < n:
            tl.store(x + tl.program_id(0) * 10 + i, 0)
            i += 3

    x = np.zeros(50, "int32")
    assert verdicts(lambda: strided[(8,)](x, 5, 10)) == ["proven"]
    assert verdicts(lambda: strided[(8,)](x, 5, 12)) == ["proven"]
    assert verdicts(lambda: strided[(8,)](x, 5, 13)) == ["violated"]
    assert verdicts(lambda: strided[(8,)](x, 6, 10)) == ["violated"]


def test_a_pointer_that_nested_loops_advance():
    @tilec.jit
    def sweep(x, rows, columns):
        for _ in range(rows):
            for _ in range(columns):
                tl.store(x, 0)
                x += 1
            x += 2

    assert verdicts(lambda: sweep[(1,)](np.zeros(26, "int32"), 4, 5)) == ["proven"]
    assert verdicts(lambda: sweep[(1,)](np.zeros(25, "int32"), 4, 5)) == ["violated"]


@tilec.jit
def needle(x, modulus, wanted):
    scrambled = (tl.program_id(0).to(tl.int64) * 1234567 + tl.program_id(1) * 7654) % modulus
    tl.store(x + 1, 0, (scrambled == wanted) & (tl.program_id(1) == 77))


def test_what_ranges_cannot_decide_is_undecided_without_z3(monkeypatch):
    monkeypatch.setattr(smt, "solve", lambda script: (None, {}))
    report = prove(lambda: needle[(2**30, 100)](np.zeros(1, "int32"), 1_000_000_007, 123_456_789))
    assert [finding.kind for finding in report.findings] == ["undecided"]


@pytest.mark.skipif(importlib.util.find_spec("z3") is None, reason="needs Z3")
def test_z3_finds_a_witness_that_ranges_cannot():
    [finding] = prove(lambda: needle[(2**30, 100)](np.zeros(1, "int32"), 1_000_000_007, 123_456_789)).findings
    assert finding.kind == "out-of-bounds"
    assert (finding.program_id[0] * 1234567 + 77 * 7654) % 1_000_000_007 == 123_456_789


def random_integer(rng, depth):
    if depth == 0:
        return rng.choice(["p", "q", "i", "j", "k", "carried", "n", f"(p * 0 + {rng.randint(-3, 9)})"])
    a, b, c = random_integer(rng, depth - 1), random_integer(rng, rng.randrange(depth)), rng.randint(1, 9)
    forms = [f"({a} {sign} {b})" for sign in "+++-*&|^"] + [f"({a} {sign} {c})" for sign in ("*", "//", "%", "&")]
    forms += [f"({a} >> {c % 3})", f"({a} << {c % 3})", f"tl.minimum({a}, {b})", f"tl.maximum({a}, {b})"]
    forms += [f"tl.where({a} < {c}, {a}, {b})", f"({a} % (tl.abs({b}) + 1))", f"{a}.to(tl.int8).to(tl.int32)"]
    return rng.choice([*forms, f"({a} * {2**29 + c})"])


def random_condition(rng):
    def comparison():
        return f"({random_integer(rng, 1)} {rng.choice(['<', '<=', '>', '>=', '==', '!='])} {random_integer(rng, 1)})"

    return f"{comparison()} {rng.choice('&&|')} {comparison()}"


RANDOM_KERNEL = """
@tilec.jit
def kernel_{seed}(x, n):
    p, q = tl.program_id(0), tl.program_id(1)
    i, j = tl.arange(0, 8)[:, None], tl.arange(0, 4)[None, :]
    carried = i + q
    for k in range(p, n, 2):
        at = {address} + 0 * (i + j)
        tl.load(x + at, ({mask}) & (at >= {lowest}), 0)
        carried += 3
"""


def test_proofs_agree_with_running_random_kernels(tmp_path, monkeypatch):
    monkeypatch.setattr(smt, "solve", lambda script: (None, {}))
    rng, count = random.Random(1), 300
    source = "import tilec\nimport tilec.language as tl\n"
    for seed in range(count):
        address, lowest = random_integer(rng, rng.randint(1, 3)), rng.choice([0, 0, -(2**31)])
        source += RANDOM_KERNEL.format(seed=seed, address=address, mask=random_condition(rng), lowest=lowest)
    path = tmp_path / "kernels.py"
    path.write_text(source)
    kernels = {"__name__": "kernels", "__spec__": None}
    exec(compile(source, path, "exec"), kernels)

    seen = set()
    for seed in range(count):
        storage = np.zeros(rng.choice([24, 96, 600]), "int32")
        x = rng.choice([storage, storage, storage.reshape(-1, 12)[:, :10]])
        kernel = kernels[f"kernel_{seed}"][(5, 3)]
        with tilec.check(raises=False) as ran:
            kernel(x, 7)
        proved = prove(lambda kernel=kernel, x=x: kernel(x, 7))
        [access] = proved.accesses
        seen.add(access.verdict)
        if access.verdict == "proven":
            assert not ran.findings, seed
        elif access.verdict == "violated":
            assert proved.findings[0].kind in {finding.kind for finding in ran.findings}, seed
    assert seen >= {"proven", "violated"}
