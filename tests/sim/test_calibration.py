"""What Triton compiles, which is right on hardware, is right in the simulator too and draws no report."""

import importlib.metadata
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tilec


def test_ptx_from_triton_gives_the_right_results(tmp_path):
    try:
        importlib.metadata.version("triton")
        importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError as missing:
        pytest.skip(f"needs {missing.name}")
    # The inherited path has the alias, which would give the child tilec in place of Triton.
    environment = {**os.environ, "PYTHONPATH": str(Path(tilec.__file__).parents[1])}
    script = Path(__file__).with_name("triton_cases.py")
    child = subprocess.run([sys.executable, script, tmp_path], env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    errors = json.loads(child.stdout)
    assert len(errors) > 30
    failures = [f"{case}: {error}" for case, error in errors.items() if error]
    assert not failures, "\n\n".join(failures)
