"""Lists the configs that fit in a GPU's shared memory under Triton and not under tilec. It needs no GPU.

    python tests/conformance/shared_memory_sweep.py FIGURES.json [--arch 80,89,90] [--only REGEX]

FIGURES.json keeps Triton's `metadata.shared` for each config. Triton compiles only what the file lacks.
Exits with 1 if it lists any config.
"""

import argparse
import json
import multiprocessing
import os
import re
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

LIMITS = {80: 163 << 10, 89: 99 << 10, 90: 227 << 10}


class Allocated(Exception):
    """Ends Triton's compilation once it knows the figure, since LLVM would take ten times as long."""


def stop_at_allocation(backend, stages, options, language, capability):
    from triton._C.libtriton import ir, nvidia, passes
    from triton.backends.nvidia.compiler import get_ptx_version_from_options

    def allocate(module, metadata):
        manager = ir.pass_manager(module.context)
        passes.ttgpuir.add_combine_tensor_select_and_if(manager)
        passes.ttgpuir.add_allocate_warp_groups(manager)
        passes.convert.add_scf_to_cf(manager)
        version = get_ptx_version_from_options(options, capability)
        nvidia.passes.ttgpuir.add_allocate_shared_memory_nv(manager, capability, version)
        manager.run(module, "allocate")
        raise Allocated(module.get_int_attr("ttg.shared"))

    stages["llir"] = allocate


def selected(options, arch):
    """Gives each config's key, its name without the stages, and a function that compiles it."""
    from conformance.shared_memory_cases import cases

    for name, kernel, arguments, warps, stages in cases():
        key = f"sm_{arch} {name} warps={warps} stages={stages}"
        if re.search(options.only, key):

            def compile(kernel=kernel, arguments=arguments, warps=warps, stages=stages):
                return kernel.warmup(*arguments, grid=(1,), num_warps=warps, num_stages=stages)

            yield key, name, compile


def measure_triton(options):
    """Runs in a process of its own. A config with more stages than one that is too large is recorded as None."""
    import triton

    from tilec.replay import triton_on_sim

    figures = json.loads(options.figures.read_text()) if options.figures.exists() else {}
    with tempfile.TemporaryDirectory() as cache:
        for arch in options.arch:
            triton_on_sim.install(arch, cache)
            triton.knobs.runtime.add_stages_inspection_hook = stop_at_allocation
            too_large = set()
            for key, name, compile in selected(options, arch):
                try:
                    if key not in figures:
                        figures[key] = None if name in too_large else compile()
                except Allocated as allocated:
                    figures[key] = allocated.args[0]
                if (figures[key] or 0) > LIMITS[arch]:
                    too_large.add(name)
            options.figures.write_text(json.dumps(figures, indent=0))


def check_tilec(options):
    import tilec

    tilec.install()
    figures = json.loads(options.figures.read_text())
    fitting = failures = 0
    for arch in options.arch:
        tilec.set_device("sim", f"sm_{arch}")
        for key, _, compile in selected(options, arch):
            if figures[key] is None or figures[key] > LIMITS[arch]:
                continue
            fitting += 1
            try:
                if (needed := compile().metadata.shared) <= LIMITS[arch]:
                    continue
            except tilec.OutOfResources as error:
                needed = f"{error.required} of {error.name}"
            except (tilec.TritonError, tilec.errors.InternalError) as error:
                needed = str(error).splitlines()[0]
            failures += 1
            print(f"{key}: Triton {figures[key]}, tilec {needed}", flush=True)
    print(f"{fitting} configs fit under Triton, and {failures} of them do not under tilec")
    return failures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("figures", type=Path)
    parser.add_argument("--arch", type=lambda text: [int(each) for each in text.split(",")], default=list(LIMITS))
    parser.add_argument("--only", default="", help="take the configs whose names match this")
    options = parser.parse_args()
    os.environ["TILEC_EMULATE_CUDA"] = "0"
    child = multiprocessing.Process(target=measure_triton, args=(options,))
    child.start()
    child.join()
    return 1 if child.exitcode or check_tilec(options) else 0


if __name__ == "__main__":
    sys.exit(main())
