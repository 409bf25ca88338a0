import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import tilec
import tilec.language as tl
from tilec.profile import page, table
from tilec.profile.session import Profiler


def profile(launch):
    profiler = Profiler(sanitizes=True)
    with profiler.active():
        launch()
    return profiler.to_json()


def line_with(text, launch):
    [kernel] = profile(launch)["kernels"]
    return next(line for line in kernel["lines"] if text in line["source"])


def notes(line):
    return "\n".join(f"{note['topic']}: {note['message']}" for note in line["notes"])


@tilec.jit
def scale(x, out, n, stride, shift):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    value = tl.load(x + i * stride + shift, i < n)  # </script><b id="injected">
    tl.store(out + i, value * 2 + 1, i < n)


@pytest.fixture
def arrays(device):
    return device.full(40_000, 1), device.zeros(4096)


@pytest.mark.devices("cpu")
class TestCauses:
    def test_a_plain_access_has_exact_figures_and_no_warning(self, arrays):
        line = line_with("tl.store", lambda: scale[(4,)](*arrays, 4096, 1, 0))
        assert (line["bytes_stored"], line["sectors"], line["ideal_sectors"], line["flops"]) == (16384, 512, 512, 8192)
        assert notes(line) == "vector-width: 128-bit accesses"
        assert "st.global.v4" in line["ptx"]
        assert (arrays[1] == 3).all()

    def test_each_warp_loads_a_scalar(self, arrays):
        @tilec.jit
        def first(x, out):
            value = tl.load(x)
            tl.store(out, value)

        lines = [line_with(text, lambda: first[(3,)](*arrays, num_warps=8)) for text in ("tl.load", "tl.store")]
        assert [(line["sectors"], line["sector_ratio"]) for line in lines] == [(24, 1), (3, 1)]

    def test_a_strided_load(self, arrays):
        line = line_with("tl.load", lambda: scale[(4,)](*arrays, 4096, 8, 0))
        assert line["sector_ratio"] == 8
        assert "32 bytes apart" in notes(line)

    def test_an_unprovable_alignment(self, arrays):
        line = line_with("tl.load", lambda: scale[(4,)](*arrays, 4096, 1, 3))
        assert line["sector_ratio"] == 1.25
        assert "not known to be a multiple" in notes(line)

    def test_a_mostly_false_mask(self, arrays):
        line = line_with("tl.load", lambda: scale[(1,)](*arrays, 128, 1, 0))
        assert "mask: mostly false: 12%" in notes(line)

    def test_a_loop_that_cannot_be_pipelined(self, device):
        @tilec.jit
        def power(x, steps):
            at = x + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
            for _ in range(steps):
                tile = tl.load(at)
                tl.store(at, tl.dot(tile, tile).to(tl.float16))

        line = line_with("tl.load", lambda: power[(1,)](device.zeros((64, 64), "float16"), 3))
        assert re.search(r"pipeline: not pipelined: \w+", notes(line))

    def test_contended_atomics(self, device):
        @tilec.jit
        def tally(bins):
            tl.atomic_add(bins + tl.arange(0, 32) % 4, 1)

        line = line_with("atomic_add", lambda: tally[(1000,)](device.zeros(4, "int32")))
        assert line["updates_per_address"] == 8000


def test_footprints_and_findings_are_placed_on_the_picture():
    x, out = np.ones((64, 32), "float32"), np.zeros(2000, "float32")
    [kernel] = profile(lambda: scale[(2,)](x, out, 2016, 1, 0))["kernels"]
    source, target = kernel["tensors"]
    assert (source["height"], source["width"]) == (64, 32)
    assert source["footprints"][1] == {"loaded": [1024, 992], "stored": [], "masked": [2016, 32]}
    assert [(fault["kind"], fault["cell"]) for fault in target["faults"]] == [("out-of-bounds", 2000)]


def test_a_large_grid_is_sampled_and_its_page_is_small():
    @tilec.jit
    def fill(x):
        tl.store(x + tl.program_id(0) * 16 + tl.arange(0, 16), 1)

    x = np.zeros(1_600_000, "int32")
    result = profile(lambda: fill[(100_000,)](x))
    assert x.all()
    assert result["kernels"][0]["lines"][-1]["bytes_stored"] == x.nbytes
    assert "from a sample of 256" in table.to_text(result)
    assert len(page.to_html(result)) < 200_000


def test_the_command_writes_all_three_forms(tmp_path):
    code = """
import numpy, triton, triton.language as tl
@triton.autotune([triton.Config({"N": n}) for n in (8, 16)], key=[])
@triton.jit
def bump(x, N: tl.constexpr):
    tl.atomic_add(x + tl.arange(0, N), 1)
x = numpy.zeros(16, "int32")
bump[(2,)](x)
assert x.sum() == 16
"""
    words = ["profile", "--html", "p.html", "--json", "p.json", "-c", code]
    done = subprocess.run([sys.executable, "-m", "tilec", *words], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(r"64 B +100% .*tl.atomic_add", done.stdout)
    assert [kernel["launches"] for kernel in json.loads((tmp_path / "p.json").read_text())["kernels"]] == [1]
    assert not re.search(r"https?:|src=|href=", (tmp_path / "p.html").read_text())


@pytest.mark.skipif(shutil.which("chromium") is None, reason="needs Chromium")
def test_the_page_renders_and_keeps_source_as_text(tmp_path):
    x, out = np.ones(2048, "float32"), np.zeros(2000, "float32")
    path = tmp_path / "page.html"
    path.write_text(page.to_html(profile(lambda: scale[(2,)](x, out, 2016, 1, 0))), encoding="utf-8")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
    command = ["chromium", *flags, f"--user-data-dir={tmp_path / 'browser'}", path.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    assert '&lt;/script&gt;&lt;b id="injected"&gt;' in dom
    assert '<b id="injected">' not in dom
    assert dom.count("<canvas") == 2
    for text in ("out-of-bounds in program (1, 0, 0)", "<output>(1, 0, 0)</output>", "PTX for line"):
        assert text in dom


def test_a_gpu_adds_the_time_and_leaves_one_launch_of_effects():
    if not tilec._core.cuda.gpu_present():
        pytest.skip("needs a GPU")
    torch = pytest.importorskip("torch")
    x = torch.ones(1 << 22, device="cuda")
    with tilec.using_device("cuda"):
        [kernel] = profile(lambda: scale[(4096,)](x, x, 1 << 22, 1, 0))["kernels"]
    assert kernel["time"]["milliseconds"] > 0
    assert kernel["time"]["memory_share"] > 0
    assert (x == 3).all()
