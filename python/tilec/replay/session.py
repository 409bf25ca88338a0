"""What `tilec compare` and `tilec tune` share: running the program once, and listing what it launched."""

from __future__ import annotations

import argparse
import collections
import contextlib
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tilec import knobs
from tilec.replay import recorder


class Recorded(NamedTuple):
    kernel: str
    folder: Path
    launches: float
    """Those of its size, and its share of those whose sizes were not recorded."""
    obstacle: str | None
    """Why it cannot be replayed."""


def _positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    jobs = max(1, min(len(os.sched_getaffinity(0)) // 4, 4))
    parser.add_argument("--sizes", type=_positive, default=2, help="how many sizes of each kernel to record (2)")
    parser.add_argument("--max-gib", type=float, default=4, help="leave out a launch with larger tensors (4)")
    parser.add_argument("--jobs", type=_positive, default=jobs, help="processes that compile at once (%(default)s)")


def _list(folder: Path) -> list[Recorded]:
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    with open(folder / "launches") as lines:
        for name, size in map(str.split, lines):
            counts[name][size] += 1
    found = []
    for name, sizes in counts.items():
        saved = sorted(path.parent for path in (folder / name).glob("*/launch.pickle"))
        rest = sizes.total() - sum(sizes[each.name] for each in saved)
        kernel = name.rpartition("-")[0]
        found += [Recorded(kernel, each, sizes[each.name] + rest / len(saved), None) for each in saved]
        if not saved:
            reasons = [path.read_text() for path in (folder / name).glob("*/reason")]
            found.append(
                Recorded(kernel, folder / name, rest, min(reasons, default="its process ended while saving it"))
            )
    return found


@contextlib.contextmanager
def recorded(args: argparse.Namespace, run_program: Callable[[], None]) -> Iterator[tuple[list[Recorded], bool]]:
    """Gives the launches, and whether the program succeeded. Their folders last as long as the block."""
    start = os.getcwd()
    with tempfile.TemporaryDirectory(prefix="tilec-") as folder:
        hook = recorder.start(folder, args.sizes, int(args.max_gib * 2**30))
        succeeded = True
        try:
            run_program()
        except SystemExit as leaving:
            succeeded = not leaving.code
        except Exception:
            traceback.print_exc()
            succeeded = False
        finally:
            knobs.runtime.launch_enter_hook.remove(hook)
            del os.environ[recorder.VARIABLE]
            os.chdir(start)
        if (torch := sys.modules.get("torch")) is not None:
            torch.cuda.empty_cache()
        sys.stdout.flush()
        yield _list(Path(folder)), succeeded
