"""Runs a recorded launch and its variants as Triton's PTX in the simulator, and saves those with a definite result."""

import pickle
import re
import zlib
from typing import NamedTuple

import numpy as np
from conformance.differential import comparison, variants
from conformance.differential.launches import Launch, Variant, run
from conformance.differential.workers import TooSlow, time_limit

SECONDS_FOR_A_RUN = 2
PROGRAM_ID = re.compile(r"mov\.u32\s+(%r\d+), %ctaid\.(\w);")
FROM_THE_END = (
    r"{ .reg .b32 last; mov.u32 last, %nctaid.\2; mov.u32 \1, %ctaid.\2; not.b32 \1, \1; add.s32 \1, \1, last; }"
)


class Case(NamedTuple):
    variant: Variant
    may_read_guards: bool
    """Triton reads outside the storages, though what it writes does not depend on what it finds there."""
    tolerance: float
    written: dict[int, bytes]

    def expected(self, launch):
        before = (data[: self.variant.lengths.get(index)] for index, data in enumerate(launch.storages))
        return [np.frombuffer(self.written.get(index, data), np.uint8) for index, data in enumerate(before)]


class Reference(NamedTuple):
    cases: list[Case]
    dropped: dict[str, str]
    """The variants that have no definite result, with the reason."""

    def save(self, path):
        path.write_bytes(zlib.compress(pickle.dumps(self), 1))

    @staticmethod
    def load(path):
        return pickle.loads(zlib.decompress(path.read_bytes()))


class Indefinite(Exception):
    pass


class Runner:
    """Runs the variants of one launch under Triton."""

    def __init__(self, launch, driver):
        self.launch = launch
        self.kernel = pickle.loads(launch.kernel.data)
        self.driver = driver
        self.is_backwards = False
        self.ptx = ""
        driver.launcher_cls = self.launcher

    def launcher(self, source, metadata):
        from tilec._core import sim
        from tilec.replay.triton_on_sim import Launcher

        launcher = Launcher(source, metadata)
        modules = {}

        def launch(x, y, z, stream, ptx, *rest):
            self.ptx = ptx
            if self.is_backwards not in modules:
                modules[self.is_backwards] = sim.Module(PROGRAM_ID.sub(FROM_THE_END, ptx) if self.is_backwards else ptx)
            with time_limit(SECONDS_FOR_A_RUN):
                launcher(x, y, z, stream, modules[self.is_backwards], *rest)

        return launch

    def result(self, variant, may_read_guards, is_backwards):
        self.is_backwards = is_backwards
        memory = run(self.kernel, self.launch, variant, may_read_guards, guard=0x3C if is_backwards else 0x7B)
        if memory.damaged_guards():
            raise Indefinite("it writes outside its tensors")
        return memory.contents()

    def case(self, attempts):
        """Takes the first attempt that stays in its storages, or else lets the last read the guards.

        A second run, with the programs in the opposite order and other bytes in the guards, must give the same.
        """
        from tilec import errors

        for variant, may_read_guards in [*((each, False) for each in attempts), (attempts[-1], True)]:
            try:
                first = self.result(variant, may_read_guards, False)
                break
            except errors.ExecutionError:
                if may_read_guards:
                    raise
        tolerance = comparison.tolerance_for(self.ptx)
        if comparison.difference(self.launch, self.result(variant, may_read_guards, True), first, tolerance):
            raise Indefinite("it depends on the order of its programs, or on memory outside its tensors")
        written = {
            index: data.tobytes()
            for index, data in enumerate(first)
            if data.tobytes() != self.launch.storages[index][: len(data)]
        }
        return Case(variant, may_read_guards, tolerance, written)


def reference_for(launch, driver):
    runner = Runner(launch, driver)
    reference = Reference([], {})

    def add(attempts):
        try:
            reference.cases.append(runner.case(attempts))
        except (Exception, TooSlow) as error:
            lines = str(error.__cause__ or error).strip().splitlines() or [""]
            reason = getattr(error, "message", None) or lines[-1]
            reference.dropped[attempts[0].name] = f"{type(error).__name__}: {reason}"

    add([Variant()])
    if reference.cases:
        for attempts in variants.resized(launch):
            add(attempts)
        for variant in variants.in_place(launch, reference.cases[0].written):
            add([variant])
    return reference


def prepare(cache, capability):
    """Makes this process Triton's, and gives the function that saves a launch's reference."""
    import torch
    import triton

    from tilec.replay import triton_on_sim

    driver = triton_on_sim.install(capability, cache)
    driver.load_binary = lambda name, ptx, shared_bytes, device: (ptx.decode(), ptx.decode(), 0, 0, 1024)
    triton.knobs.compilation.store_binary_only = True
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8))
    # Each takes a large part of a second, which the workers would otherwise each spend.
    triton.runtime.cache.triton_key()
    triton.compiler.make_backend(driver.get_current_target()).hash()
    return lambda paths: reference_for(Launch.load(paths[0]), driver).save(paths[1])
