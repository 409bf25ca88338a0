"""`tilec compare`, `tilec enable` and `tilec info`, and the winners of `tilec tune`."""

import json
import os
import sys
import tempfile
import venv
from pathlib import Path

import numpy as np
import pytest
import triton
import triton.language as tl
from runtime.harness import on_mock_gpu, run, write_script

import tilec
from tilec.kernels import winners

PROGRAM = """
import subprocess, sys, torch, triton, triton.language as tl
from triton.language.target_info import cuda_capability_geq
from triton.tools.ragged_tma import create_ragged_descriptor, load_ragged

@triton.jit
def batch_sum(rows, out):
    if cuda_capability_geq(9):
        tl.store(out, tl.sum(load_ragged(rows, 1, 3, [0, 0])))

@triton.jit
def shift(x, out, n):
    at = tl.arange(0, 64)
    tl.store(out + at, tl.exp(tl.load(x + at, at < n)), at < n)

@triton.jit
def through(table):
    tl.store(tl.load(table).to(tl.pointer_type(tl.float32)), 5.0)

@triton.jit
def only_in_tilec(out):
    for i in range(4):
        if i == 2:
            break
        tl.store(out + i, 1.0)

@triton.jit
def ramp(out, first):
    at = tl.arange(0, 1024)
    tl.store(out + at, (first + at) // 16)

x = torch.rand(1 << 20, device="cuda")  # Too large for the heap, whose addresses may be low enough to pass for numbers.
if sys.argv[1] == "right":
    for _ in range(3):
        shift[(1,)](x[1:], x[101:], 50)
    through[(1,)](torch.tensor([x.data_ptr() + 8], device="cuda"))
    only_in_tilec[(1,)](x)
    batch_sum[(1,)](create_ragged_descriptor(torch.rand(8, 8, device="cuda"), [4, 8]), x)
elif sys.argv[1] == "child":
    ramp[(1,)](torch.zeros(1024, dtype=torch.int32, device="cuda"), -512)
else:
    subprocess.run([sys.executable, __file__, "child"], check=True)
"""


def compare(folder, case):
    script = write_script(folder, PROGRAM)
    done = run(sys.executable, "-m", "tilec", "compare", "--json", "table.json", script, case, check=False, cwd=folder)
    rows = json.loads((folder / "table.json").read_text())["kernels"]
    return done, {row["kernel"]: row for row in rows}


def test_compare_keeps_views_and_tables_and_lists_what_it_could_not_replay(tmp_path):
    done, rows = compare(tmp_path, "right")
    assert done.returncode == 0, done.stdout + done.stderr
    verdicts = {name: (row["verdict"], row["launches"]) for name, row in rows.items()}
    assert verdicts.pop("batch_sum") == ("agrees", 1)
    assert verdicts == {"shift": ("agrees", 3), "through": ("agrees", 1), "only_in_tilec": ("not replayed", 1)}
    assert "tilec_us" not in rows["shift"] and rows["shift"]["triton_compile_ms"] > 0


def test_compare_fails_on_a_childs_launch_and_saves_it(tmp_path):
    """Triton 3.6 takes the quotients of a run of negative numbers to be the same."""
    done, rows = compare(tmp_path, "parent")
    assert (done.returncode, rows["ramp"]["verdict"]) == (1, "differs"), done.stdout + done.stderr
    plain = str(Path(tilec.__file__).parents[1])
    again = run(sys.executable, rows["ramp"]["script"], check=False, cwd=tmp_path, PYTHONPATH=plain)
    assert (again.returncode, again.stdout) == (1, f"differs: {rows['ramp']['note']}\n"), again.stderr


def test_enable_switches_an_environment_and_disable_switches_it_back(tmp_path):
    venv.create(tmp_path / "env")
    python, package = tmp_path / "env/bin/python", Path(tilec.__file__).parents[1]

    def command(*words):
        return run(python, "-m", "tilec", *words, check=False, PYTHONPATH=package)

    def imports_triton(**variables):
        return run(python, "-c", "import triton; triton.jit", check=False, PYTHONPATH=None, **variables).returncode == 0

    assert "Triton is not installed" in command("compare", "-c", "pass").stderr
    assert not imports_triton() and command("enable").returncode == 0
    assert imports_triton() and not imports_triton(TILEC_ENABLED="0")
    run(python, "-c", "import sys; assert 'tilec' not in sys.modules", PYTHONPATH=None)
    assert "tilec, as Triton" in command("info").stdout
    assert command("disable").returncode == 0 and not imports_triton()


def test_run_takes_a_command_on_the_path(tmp_path):
    command = write_script(
        tmp_path, f"#!{sys.executable}\nimport sys, triton; print(triton.__file__, sys.argv[1:])", name="serve"
    )
    command.chmod(0o755)
    done = run(
        sys.executable, "-m", "tilec", "run", "serve", "--port", "1", PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    )
    assert "_alias" in done.stdout and "['--port', '1']" in done.stdout


@on_mock_gpu()
def test_a_winner_binds_only_its_code_gpu_and_size():
    @triton.jit
    def fill(out, value):
        tl.store(out + tl.program_id(0) * 256 + tl.arange(0, 256), value)

    def threads(programs, value=5):
        out = tilec.to_device(np.zeros(256 * programs, "int32"))
        kernel = fill[(programs,)](out, value)
        assert (tilec.to_host(out) == value).all()
        return kernel.build.threads

    code = winners.code_of(fill.warmup(tilec.to_device(np.zeros(256, "int32")), 5, grid=(1,)))
    winner = {"kernel": "fill", "code": code, "gpu": tilec._core.cuda.device_name(0), "programs": 8, "bytes": 8192}
    with tempfile.TemporaryDirectory() as folder:
        path = os.environ["TILEC_TUNING"] = f"{folder}/winners.json"
        choices = {"num_warps": 1, "num_stages": 3, "maxnreg": 0, "disable": ""}
        winners.write(
            path, [{**winner, **choices}, {**winner, **choices, "gpu": "other", "programs": 64, "bytes": 65536}]
        )
        fill.device_caches.clear()
        assert [threads(8), threads(10), threads(64), threads(8, value=16)] == [32, 32, 128, 128]
        Path(path).write_text('{"version": 2}')
        os.utime(path, (0, 0))
        with pytest.raises(tilec.TritonError, match="winners.json: its version is 2"):
            threads(8, value=1)
