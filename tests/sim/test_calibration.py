"""What Triton compiles, which is right on hardware, is right in the simulator too and draws no report."""

import importlib.metadata
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from sim.forms import CALIBRATED

import tilec


def calibrate(name, tmp_path):
    """Returns how many cases ran, and the forms that they used."""
    try:
        importlib.metadata.version("triton")
        importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError as missing:
        pytest.skip(f"needs {missing.name}")
    # The inherited path has the alias, which would give the child tilec in place of Triton.
    environment = {**os.environ, "PYTHONPATH": str(Path(tilec.__file__).parents[1])}
    script = Path(__file__).with_name(name)
    child = subprocess.run([sys.executable, script, tmp_path], env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    outcome = json.loads(child.stdout)
    failures = [f"{case}: {error}" for case, error in outcome["errors"].items() if error]
    assert not failures, "\n\n".join(failures)
    return len(outcome["errors"]), set(outcome["forms"])


def test_ptx_from_triton_gives_the_right_results(tmp_path):
    count, _ = calibrate("triton_cases.py", tmp_path)
    assert count > 30


def test_so_does_its_ptx_for_blackwell_which_has_every_calibrated_form(tmp_path):
    count, forms = calibrate("blackwell_cases.py", tmp_path)
    assert count > 70
    lacks_int8 = "mma i8 A s8" not in forms  # As in Triton 3.6.
    assert {form for form in CALIBRATED - forms if not (lacks_int8 and form.startswith("mma i8"))} == set()
