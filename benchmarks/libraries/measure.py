"""Runs cases under whichever compiler `import triton` gives, and prints a line of JSON for each. run.py starts it."""

import argparse
import collections
import importlib
import json
import statistics
import sys
from pathlib import Path

import torch
from cases import CASES, SMALL, Sizes
from torch.profiler import ProfilerActivity, profile
from torch.utils._pytree import tree_leaves
from triton.runtime.jit import JITFunction

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "conformance"))
from library_patches import keep_one_config, lift_refusals

REPEATS = 5
SAMPLES = 256


def note_kernel_names():
    """The profiler sees PyTorch's kernels too; these names tell the libraries' own from them."""
    names, initialise = set(), JITFunction.__init__

    def noting(self, function, *args, **kwargs):
        initialise(self, function, *args, **kwargs)
        names.add(function.__name__)

    JITFunction.__init__ = noting
    return names


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def run_once(case, sizes):
    """The outputs and the gradients. The inputs are made anew, since some functions overwrite theirs."""
    module, name = case.partition("/")[0].split(":")
    function = getattr(importlib.import_module(module), name)
    lift_refusals()
    torch.manual_seed(0)
    return with_gradients(function, CASES[case](sizes))


def with_gradients(function, arguments):
    outputs = tensors_in(function(*arguments))
    inputs = [each for each in tensors_in(arguments) if each.requires_grad]
    if not inputs:
        return outputs
    ends = [each for each in outputs if each.requires_grad]
    gradients = torch.autograd.grad(ends, inputs, [torch.randn_like(each) for each in ends], allow_unused=True)
    return [*outputs, *tensors_in(gradients)]


def sample_of(tensor):
    places = torch.randint(tensor.numel(), (SAMPLES,), generator=torch.Generator().manual_seed(0))
    return tensor.detach().flatten()[places.to(tensor.device)].double().tolist()


def time_kernels(case, sizes, names):
    """For each kernel, the median over the repeats of the microseconds that its launches took together."""
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        for _ in range(REPEATS):
            run_once(case, sizes)
        torch.cuda.synchronize()
    launches = collections.defaultdict(list)
    for event in sorted(profiler.events(), key=lambda event: event.time_range.start):
        if event.name in names:
            launches[event.name].append(event.time_range.elapsed_us())
    return {
        name: statistics.median(torch.tensor(times).view(REPEATS, -1).sum(1).tolist())
        for name, times in launches.items()
        if len(times) % REPEATS == 0
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--config", type=float, required=True)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--time", action="store_true")
    args = parser.parse_args()
    keep_one_config(args.config)
    names, sizes = note_kernel_names(), SMALL if args.small else Sizes()
    for case in args.cases:
        try:
            row = {"samples": [sample_of(each) for each in run_once(case, sizes)]}
            row["kernels"] = time_kernels(case, sizes, names) if args.time else {}
        except Exception as error:
            row = {"failure": f"{type(error).__name__}: {error}"}
        torch.cuda.empty_cache()
        print("\n" + json.dumps({"case": case, **row}), flush=True)


if __name__ == "__main__":
    main()
