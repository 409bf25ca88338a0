"""Makes ragged, tiny, empty and in-place cases from a recorded launch.

They are guesses: a kernel need not accept them. Those to which Triton gives no definite result are dropped.
The grid stays as it was, so a smaller size also leaves surplus programs.
"""

import math

from conformance.differential.launches import Descriptor, Variant, tensors_in

MOST_IN_PLACE = 2


def sizes_of(launch):
    """The run-time integers that equal the product of some adjacent extents of a tensor, and are not strides."""
    products = {
        math.prod(tensor.shape[first:last])
        for tensor in tensors_in(launch.arguments)
        for last in range(len(tensor.shape) + 1)
        for first in range(last)
    }
    return {
        name: value
        for name, value in launch.arguments.items()
        if type(value) is int and value > 1 and value in products
        if name not in launch.constexprs and "stride" not in name.lower() and name not in ("num_warps", "num_stages")
    }


def lengths_after(launch, sizes, scalars):
    """Cuts short each storage that only one tensor fills, if that tensor's outermost extent has shrunk."""
    shrunk = {sizes[name]: value for name, value in scalars.items()}
    unchanged = {value for name, value in sizes.items() if name not in scalars}
    tensors = set(tensors_in(launch.arguments))
    described = {value.tensor for value in launch.arguments.values() if isinstance(value, Descriptor)}
    lengths = {}
    for tensor in tensors - described:
        length = len(launch.storages[tensor.storage])
        is_alone = sum(other.storage == tensor.storage for other in tensors) == 1
        if not is_alone or length != math.prod(tensor.shape) * tensor.dtype.itemsize:
            continue
        extents = [extent for _, extent in sorted(zip(tensor.strides, tensor.shape, strict=True), reverse=True)]
        outer = [math.prod(extents[: count + 1]) for count in range(len(extents))]
        if old := next((each for each in outer if each in shrunk and each not in unchanged), None):
            lengths[tensor.storage] = length // old * shrunk[old]
    return lengths


def resized(launch):
    """Gives each variant as a list of attempts: with its storages cut to fit, and with them whole."""
    sizes = sizes_of(launch)
    names = list(sizes)
    changes = {
        "ragged": {name: value - 3 for name, value in sizes.items() if value > 4},
        "shorter": {name: value - 16 for name, value in sizes.items() if value > 16 and value % 16 == 0},
        "tiny": {name: 3 for name, value in sizes.items() if value > 3},
        **{f"empty {name}": {name: 0} for name in names[:1] + names[-1:]},
    }
    for name, scalars in changes.items():
        if scalars:
            lengths = lengths_after(launch, sizes, scalars)
            yield [Variant(name, scalars, lengths)] * bool(lengths) + [Variant(name, scalars)]


def in_place(launch, written):
    """Points an output at an input that is laid out just like it. `written` has the storages that Triton changed."""
    named = [(name, tensor) for name, value in launch.arguments.items() for tensor in tensors_in(value)]
    variants = [
        Variant(f"in place {name}={other}", aliases={target.storage: source.storage})
        for name, target in named
        for other, source in named
        if target.storage in written and source.storage not in written and target[1:] == source[1:]
        if len(launch.storages[target.storage]) == len(launch.storages[source.storage])
    ]
    return variants[:MOST_IN_PLACE]
