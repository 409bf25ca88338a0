"""`tilec selftest`, and what it turns on."""

import json
import sys
from pathlib import Path

import pytest
from runtime.harness import MOCK_DRIVER, on_mock_gpu, run, write_script

from tilec._core import runtime as core
from tilec.selftest import cases

MATMUL = cases.matmul("float16", "rc", (128, 16, 32), (128, 16, 32), 4, 2)


def selftest(folder, *options, **variables):
    command = [sys.executable, "-m", "tilec", "selftest", "--only", r"rows\(int8|scaled.*e2m1, 8, 128, 128", *options]
    done = run(*command, check=False, cwd=folder, **variables)
    return done.returncode, json.loads((folder / "tilec-selftest.json").read_text())


def test_it_passes_and_a_part_of_it_turns_nothing_on(tmp_path):
    status, report = selftest(
        tmp_path, TILEC_LIBCUDA=MOCK_DRIVER, MOCK_CUDA_GPUS=100, TILEC_CACHE_DIR=tmp_path / "cache"
    )
    assert (status, report["passed"], report["failed"]) == (0, 9, [])
    assert "sm_100" in report["environment"]["device"] and not list(tmp_path.glob("cache/selftest*"))


@pytest.mark.parametrize(
    ("fault", "why"),
    [("result.flat[5] += 1", "1 of"), ("os.abort()", "it ended with"), ("time.sleep(99)", "not ended")],
)
def test_a_planted_fault_fails_it_and_the_report_names_the_kernel(tmp_path, fault, why):
    planted = f"""
        import os, time, tilec
        def to_host(array, real=tilec.to_host):
            result = real(array)
            if tilec.get_device() == "sim":
                {fault}
            return result
        tilec.to_host = to_host
    """
    write_script(tmp_path, planted, name="sitecustomize.py")
    path = f"{tmp_path}:{Path(cases.__file__).parents[2]}"
    status, report = selftest(tmp_path, "--device", "sim", "--timeout", 5 if "sleep" in fault else 99, PYTHONPATH=path)
    assert status == 1 and why in report["failed"][0]["why"] and "scaled_matmul" in report["failed"][0]["kernel"]


@on_mock_gpu(MOCK_CUDA_GPUS=100)
def test_a_real_blackwell_gets_tensor_memory_only_once_it_has_passed():
    def ptx():
        return MATMUL.afresh().kernel[MATMUL.grid](*MATMUL.place(), *MATMUL.scalars).asm["ptx"]

    assert "tcgen05" not in ptx()
    Path(core.selftest_record()).write_text("{}")
    assert "tcgen05" in ptx()


def test_until_then_it_says_so_once(tmp_path):
    script = "from runtime.test_selftest import MATMUL; MATMUL.afresh().result(); MATMUL.afresh().result()"
    variables = {"TILEC_LIBCUDA": MOCK_DRIVER, "MOCK_CUDA_GPUS": 120, "TILEC_CACHE_DIR": tmp_path}
    done = run(sys.executable, "-c", script, cwd=Path(__file__).parents[1], **variables)
    assert done.stderr.count("tilec selftest") == 1
