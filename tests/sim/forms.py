"""The forms of Blackwell's instructions on which the simulator agrees with Triton's PTX.

A misreading of the manual that tilec's compiler and simulator shared would pass every other test, so the compiler may
use no other form. test_calibration.py holds the list to what Triton really exercises.
"""

from pathlib import Path

from tilec._core import sim

CALIBRATED = set(Path(__file__).with_name("calibrated_forms.txt").read_text().splitlines())


def uncalibrated_forms():
    """Among those that have run since the last call."""
    return [form for form in sim.take_blackwell_forms() if form not in CALIBRATED]
