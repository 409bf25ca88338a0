"""Compiles the launches of `tilec selftest` for tests that read their code."""

import tilec


def ptx_of(case, arch="sm_90"):
    with tilec.using_device("sim", arch):
        options = {"num_warps": case.warps, "num_stages": case.stages, "grid": case.grid}
        return case.afresh().kernel.warmup(*case.place(), *case.scalars, **options).asm["ptx"]
