"""Programs that several blocks share, where a launch or its last wave would leave multiprocessors idle."""

import numpy as np
import pytest
from language.kernels import kernel, random

import tilec

PRODUCT = """
    for tile in range(tl.program_id(0) + tl.program_id(1) * tl.num_programs(0), tiles, step):
        m, n, k = tile * 128 + tl.arange(0, 128), tl.arange(0, 256), tl.arange(0, 64)
        acc = tl.zeros((128, 256), tl.float32)
        for k0 in range(0, K, 64):
            acc = tl.dot(tl.load(a + m[:, None] * 128 + k0 + k), tl.load(b + (k0 + k[:, None]) * 256 + n), acc)
        {ending}
"""
STORE = "tl.store(c + m[:, None] * 256 + n, acc.to(tl.float16))"
PLANE = """
    m, n = tl.program_id(0) * 128 + tl.arange(0, 128), tl.program_id(1) * 256 + tl.arange(0, 256)
    k, acc = tl.arange(0, 64), tl.zeros((128, 256), tl.float32)
    for k0 in range(0, K, 64):
        acc = tl.dot(tl.load(a + m[:, None] * 128 + k0 + k), tl.load(b + (k0 + k[:, None]) * N + n), acc)
    tl.store(c + m[:, None] * N + n, (acc + tl.num_programs(0)).to(tl.float16))
"""


def operands(rows, columns):
    return (random(shape, "float16", -2, 2, seed).round() for seed, shape in enumerate([(rows, 128), (128, columns)]))


def is_split(compiled):
    return "whole.first" in compiled.asm["tile"]


@pytest.mark.devices("sim", "cuda")
@pytest.mark.parametrize("waves", [0, 1, 2])
@pytest.mark.parametrize("columns", [1, 2])
def test_every_program_of_a_short_last_wave_runs_once(device, waves, columns):
    rows = waves * (4 if device.name == "sim" else 132) // columns + 1
    a, b = operands(128 * rows, 256 * columns)
    c = device.zeros((128 * rows, 256 * columns), "float16")
    function = kernel("a, b, c, N, K", PLANE)
    function[(rows, columns)](device.array(a), device.array(b), c, 256 * columns, 128, num_warps=8)
    np.testing.assert_array_equal(c, a.astype("f4") @ b.astype("f4") + rows)


def test_a_last_wave_is_a_second_launch_of_narrower_blocks(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEC_CACHE_DIR", str(tmp_path))
    a, b = operands(640, 256)
    with tilec.using_device("sim", "sm_90"):
        kernel("a, b, c, N, K", PLANE)[(5, 1)](a, b, np.zeros((640, 256), "float16"), 256, 128, num_warps=8)
    texts = [path.read_text() for path in tmp_path.rglob("*.ptx")]
    assert sorted(("m64n256k16" in text, "m64n64k16" in text) for text in texts) == [(False, True), (True, False)]


@pytest.mark.parametrize(
    ("tiles", "step", "ending", "options", "splits"),
    [
        (1, 1, STORE, {}, True),
        (8, 8, STORE, {}, False),
        (8, 8, STORE, {"num_ctas": 2}, True),
        (1, 1, "tl.atomic_add(c + m[:, None] * 256 + n, acc.to(tl.float16))", {}, True),
        (2, 1, STORE, {}, False),
        (1, 1, STORE, {"launch_cooperative_grid": True}, False),
        (1, 1, STORE.replace("acc.to", "(acc + tl.load(c + n)).to"), {}, False),
        (1, 1, STORE.replace("acc.to", "(acc - tl.max(acc, 1)[:, None]).to"), {}, False),
        (1, 1, f"{STORE}; tl.store(c + 1, 1.0)", {}, False),
    ],
)
def test_programs_are_split_only_where_their_parts_cannot_meet(tiles, step, ending, options, splits):
    a, b = operands(128 * tiles, 256)
    function = kernel("a, b, c, tiles, step, K", PRODUCT.format(ending=ending))
    results = []
    for name in ("cpu", "sim"):
        results.append(np.zeros((128 * tiles, 256), "float16"))
        with tilec.using_device(name, "sm_90"):
            compiled = function[(step,)](a, b, results[-1], tiles, step, 128, num_warps=8, **options)
    np.testing.assert_array_equal(*results)
    assert is_split(compiled) == splits


def test_a_program_whose_output_is_an_input_is_not_split():
    memory = np.zeros((256, 256), "float16")
    with tilec.using_device("sim", "sm_90"):
        assert not is_split(kernel("a, b, c, N, K", PLANE)[(1, 1)](memory, memory, memory, 256, 128, num_warps=8))


def test_a_config_that_is_too_large_is_refused_even_where_its_parts_would_fit():
    a, b = operands(128, 256)
    with tilec.using_device("sim", "sm_90"), pytest.raises(tilec.OutOfResources):
        kernel("a, b, c, N, K", PLANE)[(1, 1)](
            a, b, np.zeros((128, 256), "float16"), 256, 128, num_warps=8, num_stages=6
        )
