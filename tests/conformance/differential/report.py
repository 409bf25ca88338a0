"""Prints each difference as it is found, and then the counts."""

import collections
from pathlib import Path

import tomllib

KINDS = ["recorded", "ragged", "tiny", "empty", "in place"]
COLUMNS = ["kernels", "launches", *KINDS, "configs", "dropped", "settled", "differ"]
SETTLED = tomllib.loads(Path(__file__).with_name("settled.toml").read_text())


def is_settled(launch, case):
    return any(launch in entry["launches"] and case.startswith(tuple(entry["cases"])) for entry in SETTLED.values())


def column_of(case):
    if "warps=" in case:
        return "configs"
    return "ragged" if case == "shorter" else next(each for each in KINDS if case.startswith(each))


class Report:
    def __init__(self):
        self.counts = collections.defaultdict(collections.Counter)
        self.kernels = set()

    def add(self, path, reference, faults):
        """A kernel counts once for its text and that of its callees, and only if Triton's run writes something."""
        library, kernel = path.parent.name, path.stem.rpartition("-")[0]
        counts = self.counts[library]
        counts["dropped"] += len(reference.dropped)
        if any(case.written for case in reference.cases):
            counts["launches"] += 1
            counts["kernels"] += kernel not in self.kernels
            self.kernels.add(kernel)
        for case, fault in faults.items():
            counts[column_of(case)] += 1
            if fault and is_settled(kernel, case):
                counts["settled"] += 1
            elif fault:
                counts["differ"] += 1
                print(f"{library}/{path.stem} [{case}]: {fault}", flush=True)

    def finish(self):
        """Prints the table, and gives the exit status."""
        total = sum(self.counts.values(), collections.Counter())
        print(f"\n{'':14}" + "".join(f"{column:>10}" for column in COLUMNS))
        for library, counts in [*sorted(self.counts.items()), ("all", total)]:
            print(f"{library:14}" + "".join(f"{counts[column]:10}" for column in COLUMNS))
        return 1 if total["differ"] or not total["kernels"] else 0
