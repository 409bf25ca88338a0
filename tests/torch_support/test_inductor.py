"""torch.compile with Inductor's Triton kernels. Each case runs in a process of its own, on the device under test."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")

CASES = Path(__file__).with_name("inductor_cases.py")


def run_cases(device, tmp_path, *names, command=("run",), **variables):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("CACHE_DIR")}
    environment |= {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor"), "TORCHINDUCTOR_COMPILE_THREADS": "2"}
    done = subprocess.run(
        [sys.executable, "-m", "tilec", *command, str(CASES), *names],
        env={**environment, "TILEC_DEVICE": device.name, **variables},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr[-6000:]
    assert "tilec:" not in done.stderr and "Traceback" not in done.stderr, done.stderr[-6000:]
    return done


def test_generated_and_own_kernels(device, tmp_path):
    run_cases(device, tmp_path, "training", "dynamic_shapes", "own_kernel", "writes", TILEC_EMULATE_CUDA="0")


def test_a_config_that_does_not_fit_is_dropped_quietly(device, tmp_path):
    run_cases(device, tmp_path, "oversized_config", TILEC_EMULATE_CUDA="0")


def test_on_the_emulated_gpu_and_under_check(device, tmp_path):
    if device.name != "cpu":
        pytest.skip("the sanitizer has one device")
    done = run_cases(device, tmp_path, "training", command=("check",))
    assert "no findings" in done.stdout + done.stderr


def test_templates_graphs_and_packages(device, tmp_path):
    if device.name != "cuda":
        pytest.skip("Inductor has these only for a GPU")
    run_cases(device, tmp_path, "templates", "cuda_graphs", "cpp_wrapper", "package")
