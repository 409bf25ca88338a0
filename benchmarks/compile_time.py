"""Times source to sm_90 cubin for the workloads, under tilec and under Triton. It needs no GPU.

    python benchmarks/compile_time.py
    pip install --target /tmp/newest --no-deps triton && python benchmarks/compile_time.py /tmp/newest

Each argument is a folder with another release of Triton, to be measured too. Every compiler has a process of its own
with an empty cache, and compiles one small kernel before the clock starts. A figure is the least of three such runs.
"""

import contextlib
import importlib
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

HERE = Path(__file__).resolve().parent
PACKAGE = HERE.parent / "python"
TILEC = [PACKAGE / "tilec" / "_alias", PACKAGE]


def record_launches():
    """Under tilec: what each workload launches at its full size, with no data behind its tensors."""
    import workload

    from tilec.kernels.intercept import intercepting

    workload.DEVICE = "meta"
    for module in ("streaming", "rows", "matrices"):
        importlib.import_module(module)
    launches, kernels = {}, []
    for name, make in workload.WORKLOADS.items():
        with intercepting(lambda launch: kernels.append(launch.compiled)):
            make(False).run()
        source, options = kernels[-1].src, kernels[-1].options
        constants = {path: getattr(value, "value", value) for path, value in source.constants.items()}
        options = {"num_warps": options.num_warps, "num_stages": options.num_stages}
        launches[name] = source.fn.__module__, source.fn.__name__, source.signature, constants, source.attrs, options
    return launches


def time_compiles(launches):
    import triton
    from triton.backends.compiler import GPUTarget

    def milliseconds(module, name, signature, constants, attributes, options):
        source = triton.compiler.ASTSource(
            getattr(importlib.import_module(module), name), signature, constants, attributes
        )
        start = time.perf_counter()
        assert triton.compile(source, GPUTarget("cuda", 90, 32), options).asm["cubin"]
        return (time.perf_counter() - start) * 1e3

    milliseconds(*launches["vector_add"][:-1], {"num_warps": 1})
    return triton.__version__, {name: milliseconds(*launch) for name, launch in launches.items()}


def in_child(paths, function, *args):
    with tempfile.TemporaryDirectory() as cache:
        paths = os.pathsep.join(map(str, [*paths, HERE, HERE / "workloads"]))
        environment = {**os.environ, "PYTHONPATH": paths, "TILEC_CACHE_DIR": cache, "TRITON_CACHE_DIR": cache}
        command = [sys.executable, "-c", "import compile_time; compile_time.serve()"]
        request = pickle.dumps((Path(function.__code__.co_filename).stem, function.__name__, args))
        done = subprocess.run(command, input=request, env=environment, stdout=subprocess.PIPE, check=True)
    return pickle.loads(done.stdout)


def serve():
    module, name, args = pickle.load(sys.stdin.buffer)
    with contextlib.redirect_stdout(sys.stderr):
        result = getattr(importlib.import_module(module), name)(*args)
    pickle.dump(result, sys.stdout.buffer)


def main():
    if any(word.startswith("-") for word in sys.argv[1:]):
        sys.exit(__doc__)
    launches = in_child(TILEC, record_launches)
    columns = {}
    for paths in (TILEC, [], *([folder] for folder in sys.argv[1:])):
        runs = [in_child(paths, time_compiles, launches) for _ in range(3)]
        best = {name: min(times[name] for _, times in runs) for name in launches}
        label = "tilec" if paths is TILEC else f"Triton {runs[0][0]}"
        columns[label] = {**best, "geometric mean": geometric_mean(best.values())}
    print(f"{'ms':24}" + "".join(f"{label:>14}" for label in columns))
    for name in columns["tilec"]:
        print(f"{name:24}" + "".join(f"{column[name]:14.0f}" for column in columns.values()))


if __name__ == "__main__":
    main()
