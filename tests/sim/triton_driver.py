"""Runs a script, whose tensors are on the CPU, under the real Triton with its PTX in the simulator.

That PTX is known to be right on hardware, so it checks the simulator against something that shares none of its
readings of the manual.

    python tests/sim/triton_driver.py [--arch 90] SCRIPT ARGS...
"""

import argparse
import runpy
import sys
from pathlib import Path

import triton

from tilec.replay.triton_on_sim import install

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--arch", type=int, default=90)
    parser.add_argument("script", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    install(options.arch, Path(triton.knobs.cache.dir) / "for-the-simulator")
    sys.argv = [str(options.script), *options.arguments]
    sys.path[0] = str(options.script.parent)
    runpy.run_path(str(options.script), run_name="__main__")
