"""Which ptxas runs, with what, and how it is stopped. The programs here are scripts that stand in for it."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import triton
import triton.language as tl
from runtime.harness import environment, write_script

import tilec
from tilec.errors import PTXASError


@triton.jit
def store(out):
    tl.store(out, 7)


def fake_ptxas(path, release="13.0", work='echo "$0 $*" > "$5"'):
    """By default its cubin is its command line."""
    path.write_text(f'#!/bin/sh\nif [ "$1" = --version ]; then echo "release {release}"; exit; fi\n{work}\n')
    path.chmod(0o755)
    return str(path)


def assemble(arch="sm_90", **options):
    with tilec.using_device("sim", arch):
        return triton.jit(store.fn).warmup(np.zeros(1, "int32"), grid=(1,), **options)._executable.to_cubin()


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEC_CACHE_DIR", str(tmp_path / "cache"))


def test_named_programs_assemble_even_a_small_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_PTXAS_BLACKWELL_PATH", fake_ptxas(tmp_path / "new"))
    assert assemble().cubin.startswith(b"\x7fELF")
    monkeypatch.setenv("TRITON_PTXAS_PATH", fake_ptxas(tmp_path / "old"))
    assert b"/old " in assemble().cubin and b"/new " in assemble("sm_100").cubin


def test_options_reach_ptxas_and_wrong_ones_are_an_error(tmp_path, monkeypatch):
    with pytest.raises(PTXASError, match="(?s)PTXAS_OPTIONS.*no-such-option"):
        assemble(ptx_options="--no-such-option")
    monkeypatch.setenv("TRITON_PTXAS_PATH", fake_ptxas(tmp_path / "ptxas"))
    assert b"--opt-level" not in assemble().cubin
    monkeypatch.setenv("PTXAS_OPTIONS", " --opt-level  1")
    assert assemble().cubin.endswith(b" --opt-level 1\n")


def test_another_release_is_a_miss_unless_the_cache_is_required(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_PTXAS_PATH", fake_ptxas(tmp_path / "ptxas", "12.8"))
    first = assemble()
    assert assemble().from_cache
    fake_ptxas(tmp_path / "ptxas", "12.9.1")
    second = assemble()
    assert not second.from_cache and second.folder != first.folder
    monkeypatch.delenv("TRITON_PTXAS_PATH")
    monkeypatch.setenv("TILEC_REQUIRE_CACHE", "1")
    assert assemble().from_cache


COMPILES = """
import signal, numpy as np, triton, triton.language as tl
signal.signal(signal.SIGINT, signal.default_int_handler)

@triton.jit
def sort(x, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(x + i, tl.sort(tl.load(x + i)))

x = np.zeros(1, "int32")
"""


def interrupt(script, is_busy, send, **variables):
    """The script would otherwise outlast the wait."""
    child = subprocess.Popen(
        [sys.executable, script], env=environment(**variables), stderr=subprocess.PIPE, start_new_session=True
    )
    try:
        while not is_busy() and child.poll() is None:
            time.sleep(0.02)
        send(child.pid, signal.SIGINT)
        assert child.communicate(timeout=20)[1].endswith(b"KeyboardInterrupt\n")
    finally:
        child.kill()


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to the process", "from a terminal"])
def test_ctrl_c_stops_ptxas_and_starts_no_other(tmp_path, send):
    started = tmp_path / "started"
    program = fake_ptxas(tmp_path / "ptxas", work=f"echo $$ >> {started}; exec sleep 600")
    script = write_script(tmp_path, COMPILES, "sort.warmup(x, 16, grid=(1,)).asm['cubin']")
    variables = {"TRITON_PTXAS_PATH": program, "CUDA_HOME": tmp_path, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    interrupt(script, lambda: started.exists() and started.read_text(), send, **variables)
    (only,) = started.read_text().split()
    assert not os.path.exists(f"/proc/{only}")


def test_ctrl_c_stops_the_compiler(tmp_path):
    ready = tmp_path / "ready"
    work = f"kernel = sort.warmup(x, 2**20, grid=(1,))\nopen({str(ready)!r}, 'w')\nkernel.asm['ptx']"
    interrupt(write_script(tmp_path, COMPILES, work), lambda: ready.exists() and not time.sleep(0.3), os.kill)
