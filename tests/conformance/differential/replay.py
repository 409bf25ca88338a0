"""Runs a launch's cases under tilec, and compares what they leave in memory with Triton's results."""

import pickle

from conformance.differential import comparison
from conformance.differential.launches import Launch, run
from conformance.differential.reference import SECONDS_FOR_A_RUN, Reference
from conformance.differential.workers import TooSlow, time_limit

CONFIGS = [(1, 2), (2, 5), (4, 1), (4, 4), (8, 1), (8, 2), (8, 4), (16, 3)]
"""Warps and stages."""


def fault_in(kernel, launch, case):
    """Says how tilec's result differs from Triton's, or gives None."""
    try:
        with time_limit(10 * SECONDS_FOR_A_RUN):
            memory = run(kernel, launch, case.variant, case.may_read_guards)
    except (Exception, TooSlow) as error:
        return f"{type(error).__name__}: {str(error).strip().splitlines()[0]}"
    if damaged := memory.damaged_guards():
        return f"it writes into the guard bytes of `{comparison.argument_in(launch, damaged[0])[0]}`"
    return comparison.difference(launch, memory.contents(), case.expected(launch), case.tolerance)


def in_other_configs(launch, case):
    """An autotuner may choose any of these, so each must give the same result."""
    for warps, stages in CONFIGS if not launch.constexprs & {"num_warps", "num_stages"} else ():
        scalars = {**case.variant.scalars, "num_warps": warps, "num_stages": stages}
        name = f"{case.variant.name}, warps={warps} stages={stages}"
        yield case._replace(variant=case.variant._replace(name=name, scalars=scalars))


def replay(paths, varies_configs):
    """Gives the name of each case with its fault or None."""
    launch, reference = Launch.load(paths[0]), Reference.load(paths[1])
    kernel = pickle.loads(launch.kernel.data)
    faults = {case.variant.name: fault_in(kernel, launch, case) for case in reference.cases}
    for case in in_other_configs(launch, reference.cases[0]) if varies_configs and reference.cases else ():
        if not ((fault := fault_in(kernel, launch, case)) or "").startswith("OutOfResources"):
            faults[case.variant.name] = fault
    return faults
