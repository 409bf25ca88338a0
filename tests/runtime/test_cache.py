"""The disk cache, and what it survives."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import triton
import triton.language as tl
from runtime.harness import FILL_KERNEL, MOCK_DRIVER, environment, run, write_script

import tilec
from tilec.errors import LaunchError


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEC_CACHE_DIR", str(tmp_path / "cache"))
    with tilec.using_device("sim"):
        yield tmp_path / "cache"


@triton.jit
def fill(out, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), 7)


def launch(block=16, **options):
    """With a new function each time, so that only the disk can have the kernel."""
    out = np.zeros(block, "int32")
    kernel = triton.jit(fill.fn)[(1,)](out, block, **options)
    assert out.tolist() == [7] * block
    return kernel


def test_entry_shows_every_stage_and_serves_the_next_compile(cache):
    first = launch()._executable.to_cubin()
    folder = Path(first.folder)
    assert folder.parent == cache and not first.from_cache
    stages = {"fill.json", "fill.tile", "fill.layout", "fill.thread", "fill.ptx", "fill.cubin", "tilec.index"}
    assert stages <= {path.name for path in folder.iterdir()}
    assert (folder / "fill.ptx").read_text() == first.ptx and (folder / "fill.cubin").read_bytes() == first.cubin
    assert json.loads((folder / "fill.json").read_text())["registers"] == first.registers > 0

    second = launch()._executable.to_cubin()
    assert second.from_cache and (second.ptx, second.cubin, second.threads) == (first.ptx, first.cubin, first.threads)


def test_whatever_changes_the_code_is_a_miss(cache, monkeypatch):
    launch()
    others = [launch(32), launch(num_warps=8), launch(num_stages=1), launch(maxnreg=64), launch(enable_fp_fusion=False)]
    with tilec.using_device("sim", "sm_80"):
        others.append(launch())
    assert not any(kernel.build.from_cache for kernel in others) and launch().build.from_cache
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")
    assert not launch().build.from_cache


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("name", ["fill.ptx", "fill.json", "tilec.index"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: os.truncate(path, path.stat().st_size // 2),
        lambda path: os.truncate(path, 0),
        flip_a_byte,
        os.unlink,
    ],
    ids=["truncated", "empty", "corrupt", "missing"],
)
def test_damaged_entry_is_replaced(cache, name, damage):
    damage(Path(launch().build.folder, name))
    assert not launch().build.from_cache
    assert launch().build.from_cache and len(list(cache.iterdir())) == 1


def test_sixteen_processes_compile_the_same_kernel(cache, tmp_path):
    script = write_script(tmp_path, FILL_KERNEL, "import sys; print(flush=True); sys.stdin.read(); run_fill()")
    options = {"env": environment(TILEC_DEVICE="sim"), "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    children = [subprocess.Popen([sys.executable, script], stderr=subprocess.STDOUT, **options) for _ in range(16)]
    for child in children:
        child.stdout.readline()
    for child in children:
        child.stdin.close()
    assert [(child.stdout.read(), child.wait()) for child in children] == [(b"", 0)] * 16
    assert len(list(cache.iterdir())) == 1


LIMIT_FILES = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.{})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
run_fill()
run_fill(32)
"""


def test_process_killed_while_writing_leaves_no_entry(cache, tmp_path):
    script = write_script(tmp_path, FILL_KERNEL, LIMIT_FILES.format("SIG_DFL"))
    assert run(sys.executable, "-B", script, check=False, TILEC_DEVICE="sim").returncode < 0
    assert [path.name.startswith(".tilec-draft") for path in cache.iterdir()] == [True]
    write_script(tmp_path, FILL_KERNEL, "assert not run_fill().build.from_cache")
    run(sys.executable, script, TILEC_DEVICE="sim")
    assert [path.name.startswith("fill-") for path in cache.iterdir()] == [True]


def test_draft_of_a_living_writer_stays_until_it_is_old(cache):
    drafts = [cache / f".tilec-draft-{os.getpid()}-{index}-0" for index in (998, 999)]
    for draft in drafts:
        draft.mkdir(parents=True)
    os.utime(drafts[0], (0, 0))
    launch()
    assert [draft.exists() for draft in drafts] == [False, True]


def test_least_recently_used_entries_go_when_the_cache_is_over_its_limit(cache, monkeypatch):
    folders = [Path(launch(block).build.folder) for block in (2, 4, 8)]
    for age, folder in enumerate(folders):
        os.utime(folder / "tilec.index", (age, age))
    (cache / "theirs").write_bytes(bytes(10**6))
    assert launch(2).build.from_cache
    monkeypatch.setenv("TILEC_CACHE_LIMIT", str(tilec._core.runtime.cache_usage()[1] * 8 // 7 + 300))
    newest = Path(launch(16).build.folder)
    assert set(cache.iterdir()) == {folders[0], folders[2], newest, cache / "theirs"}


@pytest.mark.parametrize("protection", ["required", "read-only"])
def test_protected_cache_is_neither_trimmed_nor_touched(cache, monkeypatch, protection):
    launch(), launch(32)
    (cache / ".tilec-draft-0-0-0").mkdir()
    for path in cache.rglob("*"):
        os.utime(path, (1, 1))
    monkeypatch.setenv("TILEC_CACHE_LIMIT", "1K")
    if protection == "required":
        monkeypatch.setenv("TILEC_REQUIRE_CACHE", "1")
    else:
        cache.chmod(0o555)
        launch(64)
    assert launch().build.from_cache
    cache.chmod(0o755)
    assert len(list(cache.iterdir())) == 3 and {path.stat().st_mtime for path in cache.rglob("*")} == {1}


def test_processes_evict_under_one_another(cache, tmp_path):
    script = write_script(tmp_path, FILL_KERNEL, "for n in range(40): fill.device_caches.clear(); run_fill(2 << n % 7)")
    variables = environment(TILEC_DEVICE="sim", TILEC_CACHE_LIMIT="8 KiB")
    children = [subprocess.Popen([sys.executable, script], env=variables, stderr=subprocess.PIPE) for _ in range(4)]
    assert [(child.stderr.read(), child.wait()) for child in children] == [(b"", 0)] * 4
    assert tilec._core.runtime.cache_usage()[1] <= 8192


def test_limit_that_is_no_size_is_refused(cache, monkeypatch):
    monkeypatch.setenv("TILEC_CACHE_LIMIT", "2 lots")
    with pytest.raises(LaunchError, match="TILEC_CACHE_LIMIT must be a size"):
        launch()


def test_full_disk_gives_one_warning_and_no_litter(cache, tmp_path):
    script = write_script(tmp_path, FILL_KERNEL, LIMIT_FILES.format("SIG_IGN"))
    assert run(sys.executable, "-B", script, TILEC_DEVICE="sim").stderr.count("cannot write to the cache") == 1
    assert not list(cache.iterdir())


def test_cache_that_cannot_be_made_is_done_without(cache):
    cache.write_text("a file is in the way, which stops even root")
    assert launch().build.folder == ""


def test_cache_command_counts_and_clears_only_its_own_entries(cache):
    launch(), launch(32)
    (cache / "other").mkdir()
    (cache / "other" / "kernel.cubin").write_text("Triton's")
    assert run(sys.executable, "-m", "tilec", "cache", "info").stdout.startswith(f"{cache}: 2 entries")
    run(sys.executable, "-m", "tilec", "cache", "clear")
    assert [path.name for path in cache.rglob("*")] == ["other", "kernel.cubin"]


def test_tritons_variable_names_the_folder_too(tmp_path):
    script = write_script(tmp_path, FILL_KERNEL, "print(run_fill().build.folder)")
    done = run(sys.executable, script, TILEC_CACHE_DIR=None, TRITON_CACHE_DIR=tmp_path / "theirs")
    assert Path(done.stdout.strip()).parent == tmp_path / "theirs"
    done = run(sys.executable, script, TILEC_CACHE_DIR=None, TRITON_CACHE_DIR=None, TRITON_HOME=tmp_path)
    assert Path(done.stdout.strip()).parent == tmp_path / ".triton" / "cache"


def test_required_cache_makes_a_miss_an_error(cache, monkeypatch):
    launch()
    monkeypatch.setenv("TILEC_REQUIRE_CACHE", "1")
    launch()
    with pytest.raises(LaunchError, match=r"(?s)fill is not in the cache.*its key is fill-[0-9a-f]{16}"):
        launch(32)


@pytest.mark.skipif(not MOCK_DRIVER.exists(), reason="the mock driver is not built")
def test_cache_from_one_machine_serves_another_untouched(tmp_path):
    for machine in ("first", "second"):
        (tmp_path / machine).mkdir()
        write_script(tmp_path / machine, FILL_KERNEL, "print(run_fill().build.from_cache)")

    def run_on(machine, **variables):
        folder = tmp_path / machine
        settings = {"TILEC_LIBCUDA": MOCK_DRIVER, "TILEC_CACHE_DIR": folder / "cache", **variables}
        return run(sys.executable, folder / "script.py", **settings).stdout

    assert run_on("first") == "False\n"
    copied = shutil.copytree(tmp_path / "first" / "cache", tmp_path / "second" / "cache")
    stamps = {path: path.stat().st_mtime_ns for path in [copied, *copied.rglob("*")]}
    assert run_on("second", TILEC_REQUIRE_CACHE=1) == "True\n"
    assert stamps == {path: path.stat().st_mtime_ns for path in [copied, *copied.rglob("*")]}
