"""Runs random kernels on each device, compares them with NumPy, and shrinks those that fail.

    python tests/fuzz --count 20000                    seeds 0 to 19999 on cpu and sim
    python tests/fuzz --devices cuda --seconds 60      as many as fit in a minute
    python tests/fuzz --devices assembler              only asks whether NVIDIA's assembler takes the PTX
    python tests/fuzz --show 17                        prints one case
    python tests/fuzz --replay FILE...                 runs saved cases

Exits with 1 if any case fails. Put the shrunk case of a fault that is fixed in tests/fuzz/regressions.
"""

import argparse
import collections
import contextlib
import itertools
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from fuzz.case import Case, Failure  # noqa: E402
from fuzz.generator import generate  # noqa: E402
from fuzz.sandbox import Sandbox  # noqa: E402
from fuzz.shrink import shrink  # noqa: E402

CASES_PER_PROGRESS_LINE = 2500


def parse_options():
    parser = argparse.ArgumentParser("fuzz", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--devices", default="cpu,sim", type=lambda text: text.split(","), help="default: cpu,sim")
    parser.add_argument("--arch", help="such as sm_80; default: the GPU's, or sm_90")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument(
        "--step", type=int, default=1, help="between seeds; from 3, by 4, all have slices and odd extents"
    )
    parser.add_argument("--count", type=int, help="how many seeds; default: 1000, or no limit with --seconds")
    parser.add_argument("--seconds", type=float, help="start no case after this long")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes; default: one for each core")
    parser.add_argument("--timeout", type=float, default=60, help="seconds after which a case counts as hung")
    parser.add_argument(
        "--shrink", type=int, default=2, metavar="N", help="failures of each kind to shrink; default: 2"
    )
    parser.add_argument("--shrink-seconds", type=float, default=20, help="for each failure")
    parser.add_argument("--out", type=Path, default=Path("build/fuzz"), help="where failing cases go")
    parser.add_argument("--show", type=int, metavar="SEED")
    parser.add_argument("--replay", type=Path, nargs="+", metavar="FILE")
    parser.add_argument(
        "--stage", choices=["tile", "layout", "schedule", "thread", "ptx"], help="with --replay: print this, not run"
    )
    return parser.parse_args()


class Campaign:
    def __init__(self, options):
        self.options = options
        count = options.count or (None if options.seconds else 1000)
        self.sources = iter(options.replay or itertools.islice(itertools.count(options.first, options.step), count))
        self.start = time.monotonic()
        self.outcomes = collections.Counter()
        self.failures = collections.defaultdict(list)
        self.unfinished = set()
        self.lock = threading.Lock()
        self.is_stopped = False

    def next_source(self):
        with self.lock:
            is_late = self.options.seconds and time.monotonic() - self.start > self.options.seconds
            return None if is_late or self.is_stopped else next(self.sources, None)

    def work(self):
        with contextlib.closing(Sandbox(self.options.arch, self.options.timeout)) as sandbox:
            for source in iter(self.next_source, None):
                self.unfinished.add(source)
                result = sandbox.check(source.read_text() if self.options.replay else source, self.options.devices)
                with self.lock:
                    if self.is_stopped:  # The signal may have reached the sandbox too.
                        return
                    self.unfinished.discard(source)
                    self.outcomes["failed" if isinstance(result, Failure) else result or "agreed"] += 1
                    if self.outcomes.total() % CASES_PER_PROGRESS_LINE == 0:
                        print(self.summary(), file=sys.stderr)
                if isinstance(result, Failure):
                    self.report(sandbox, source, result)

    def report(self, sandbox, source, failure):
        with self.lock:
            (alike := self.failures[failure.device, failure.kind]).append(str(source))
            is_shrunk = len(alike) <= self.options.shrink and failure.kind != "hang"
        if self.options.replay:
            print(f"{source} fails on {failure.device}: {failure.report}\n", flush=True)
            return
        print(f"{source} fails on {failure.device}: {failure.kind}", file=sys.stderr)  # Shrinking takes a while.
        text = generate(source)
        if is_shrunk:
            text, failure = self.shrink(sandbox, text, failure)
        self.options.out.mkdir(parents=True, exist_ok=True)
        path = self.options.out / f"{failure.device}-{source}.kernel"
        path.write_text(text + "\n" + "".join(f"# {line}\n" for line in failure.report.splitlines()))
        if is_shrunk:
            print(f"{path} fails on {failure.device}:\n{text}\n{failure.report}\n", flush=True)

    def shrink(self, sandbox, text, failure):
        # The devices that came first must go on agreeing, or an edit may only have found a gap in the reference.
        devices = self.options.devices[: self.options.devices.index(failure.device) + 1]

        def still_fails(candidate):
            result = not self.is_stopped and sandbox.check(candidate, devices)
            return isinstance(result, Failure) and (result.device, result.kind) == (failure.device, failure.kind)

        smaller = shrink(text, still_fails, self.options.shrink_seconds)
        result = sandbox.check(smaller, devices)
        return (smaller, result) if isinstance(result, Failure) else (text, failure)

    def run(self):
        with ThreadPoolExecutor(self.options.jobs) as pool:
            try:
                for job in [pool.submit(self.work) for _ in range(self.options.jobs)]:
                    job.result()
            finally:
                with self.lock:
                    self.is_stopped = True
                    self.conclude()

    def conclude(self):
        for (device, kind), sources in self.failures.items():
            print(f"{len(sources)} on {device}: {kind} ({', '.join(sources[:8])})")
        if self.unfinished:
            print(f"{len(self.unfinished)} unfinished ({', '.join(map(str, sorted(self.unfinished)))})")
        print(self.summary(), flush=True)

    def summary(self):
        counts = ", ".join(f"{count} {outcome}" for outcome, count in self.outcomes.most_common())
        return f"{counts} on {', '.join(self.options.devices)} in {time.monotonic() - self.start:.0f} s"


def main():
    options = parse_options()
    if options.show is not None:
        print(generate(options.show), end="")
        return 0
    if options.stage:
        for path in options.replay or []:
            print(Case(path.read_text()).stage(options.stage, options.arch))
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    campaign = Campaign(options)
    campaign.run()
    return 1 if campaign.failures else 0


if __name__ == "__main__":
    sys.exit(main())
