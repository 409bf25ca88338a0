"""Runs every case once, in several processes, as the program of the wide benchmark:

    tilec compare --jobs 14 --json wide.json benchmarks/libraries/launch_all.py
    tilec tune benchmarks/libraries/launch_all.py

An autotuned kernel has one config, the middle one of its list. Cases whose library cannot be imported are left out.
"""

import os
import subprocess
import sys
from pathlib import Path

import compiled
import torch
from cases import CASES, Sizes
from measure import keep_one_config, run_once, with_gradients

HERE = Path(__file__).resolve().parent
TESTS = HERE.parents[1] / "tests"
SCRIPTS = [[HERE / "others.py"], [TESTS / "conformance/differential/programs/serving.py", "--large"]]

if __name__ == "__main__" and len(sys.argv) == 1:
    jobs = max(1, os.cpu_count() - len(SCRIPTS))
    shares = [[__file__, *[*compiled.CASES, *CASES][first::jobs]] for first in range(jobs)]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(TESTS)]))
    children = [subprocess.Popen([sys.executable, *command]) for command in SCRIPTS + shares]
    sys.exit(max(child.wait() for child in children))
elif __name__ == "__main__":
    keep_one_config(0.5)
    for case in sys.argv[1:]:
        try:
            if case in CASES:
                run_once(case, Sizes(batch=2))
            else:
                function, arguments = compiled.CASES[case]
                with_gradients(torch.compile(function, dynamic=False), arguments(Sizes(batch=2)))
        except Exception as error:
            print(f"{case}: {type(error).__name__}: {error}"[:200])
