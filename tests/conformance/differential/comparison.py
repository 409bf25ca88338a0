"""Compares what two runs of a launch left in its storages."""

import numpy as np
import torch
from conformance.differential.launches import tensors_in

from tilec.replay import differences
from tilec.replay.differences import tolerance_for

__all__ = ["argument_in", "difference", "tolerance_for"]


def difference(launch, got, expected, tolerance):
    """Describes the first storage that differs, or gives None. Both lists have the bytes of each storage."""
    for index, (ours, theirs) in enumerate(zip(got, expected, strict=True)):
        if np.array_equal(ours, theirs):
            continue
        name, dtype = argument_in(launch, index)
        runs = (torch.tensor(np.frombuffer(each, np.uint8)) for each in (ours, theirs, launch.storages[index]))
        if fault := differences.difference(*runs, dtype, tolerance).fault:
            return f"`{name}`: {fault}"
    return None


def argument_in(launch, storage):
    """The name and dtype of the first argument that points into a storage."""
    found = ((name, each) for name, value in launch.arguments.items() for each in tensors_in(value))
    return next((name, tensor.dtype) for name, tensor in found if tensor.storage == storage)
