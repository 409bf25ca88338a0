"""Runs real kernels under tilec and as Triton's PTX in the simulator, and lists where they differ. It needs no GPU.

    python tests/conformance/differential record CORPUS/liger --pytest --small Liger-Kernel/test/transformers
    python tests/conformance/differential record CORPUS/mine script.py other.py
    python tests/conformance/differential compare CORPUS [--device sim] [--arch 90] [--only REGEX] [--configs]

`record` saves launches in a folder of the corpus. `compare` runs Triton on those that it has not yet run, keeps the
results in the corpus, and runs tilec on all. It exits with 1 if any case differs. The corpus holds pickles, so use only
one that you recorded.
"""

import argparse
import functools
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parents[2]
sys.path[0] = str(TESTS)

from conformance.differential import workers  # noqa: E402

SECONDS_FOR_A_LAUNCH = 60


def record(options, rest):
    import tilec

    if options.pytest:
        from conformance.differential.recorder import FOLDER, PER_KERNEL

        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join([str(TESTS), os.environ.get("PYTHONPATH", "")]),
            FOLDER: str(options.folder.resolve()),
            PER_KERNEL: str(options.per_kernel),
        }
        suite = [sys.executable, TESTS / "conformance/library_suite.py", "--device", "cpu", "--one-config"]
        plugin = ["-p", "conformance.differential.recorder"]
        return subprocess.run([*suite, "--no-refusals", *plugin, *rest], env=environment).returncode

    tilec.set_device("cpu")
    tilec.install()
    from conformance.differential.recorder import Recorder
    from conformance.library_patches import keep_one_config

    keep_one_config(0)
    Recorder(options.folder.resolve(), options.per_kernel).install()

    def run_script(script):
        sys.argv = [script]
        runpy.run_path(script, run_name="__main__")

    for script, error in workers.each_in_a_process(run_script, rest, 1, options.seconds):
        if error:
            print(f"{script}: {error}")
    return 0


def save_references(pairs, options):
    from conformance.differential.reference import Reference, prepare

    save = prepare(options.corpus / "triton-cache", options.arch)
    for paths, error in workers.each_in_a_process(save, pairs, options.jobs, SECONDS_FOR_A_LAUNCH):
        if error:
            Reference([], {"recorded": str(error)}).save(paths[1])


def compare(options):
    os.environ["TILEC_EMULATE_CUDA"] = "0"
    from conformance.differential.reference import Reference
    from conformance.differential.replay import replay
    from conformance.differential.report import Report

    launches = sorted(options.corpus.glob("*/*.launch"))
    pairs = [(path, path.with_suffix(f".sm_{options.arch}")) for path in launches if re.search(options.only, str(path))]
    if missing := [paths for paths in pairs if not paths[1].exists() and not options.no_triton]:
        triton = workers.FORK.Process(target=save_references, args=(missing, options))
        triton.start()
        triton.join()

    import tilec

    tilec.set_device(options.device, f"sm_{options.arch}")
    tilec.install()
    import triton.language

    report = Report()
    pairs = [paths for paths in pairs if paths[1].exists()]
    run_one = functools.partial(replay, varies_configs=options.configs)
    for paths, faults in workers.each_in_a_process(run_one, pairs, options.jobs, SECONDS_FOR_A_LAUNCH):
        reference = Reference.load(paths[1])
        report.add(paths[0], reference, faults if isinstance(faults, dict) else {"recorded": str(faults)})
        for name, reason in reference.dropped.items() if options.dropped else ():
            print(f"dropped {paths[0].parent.name}/{paths[0].stem} [{name}]: {reason}")
    return report.finish()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    recording = commands.add_parser("record", allow_abbrev=False)
    recording.add_argument("folder", type=Path)
    recording.add_argument("--pytest", action="store_true", help="the other arguments are for library_suite.py")
    recording.add_argument("--per-kernel", type=int, default=1, help="how many different launches to keep of a kernel")
    recording.add_argument("--seconds", type=int, default=600, help="of the processor's time, for each script")
    comparing = commands.add_parser("compare")
    comparing.add_argument("corpus", type=Path)
    comparing.add_argument("--device", choices=["sim", "cpu"], default="sim", help="where tilec runs")
    comparing.add_argument("--arch", type=int, default=90)
    comparing.add_argument("--only", default="", help="take the launches whose paths match this")
    comparing.add_argument("--jobs", type=int, default=1)
    comparing.add_argument("--no-triton", action="store_true", help="leave out the launches that Triton has not run")
    comparing.add_argument("--configs", action="store_true", help="also run tilec with other warps and stages")
    comparing.add_argument("--dropped", action="store_true", help="also list the cases with no definite result")
    if sys.argv[1:2] == ["record"]:
        return record(*parser.parse_known_args())
    return compare(parser.parse_args())


if __name__ == "__main__":
    sys.exit(main())
