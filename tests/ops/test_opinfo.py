"""Every operator against PyTorch on PyTorch's own samples, called directly and through `enable()`.

By default each operator gets a few samples of each type. TILEC_ALL_SAMPLES=1 runs them all.
"""

import contextlib
import importlib.util
import itertools
import os
import sys
import types
import unittest

import pytest
import torch
from torch.utils._pytree import tree_map_only

import tilec
import tilec.check
from tilec import ops

if importlib.util.find_spec("expecttest") is None:  # PyTorch's test utilities import it for a base class.
    sys.modules["expecttest"] = types.SimpleNamespace(TestCase=unittest.TestCase)
_flags_were_mutable = not torch.backends.flags_frozen()
from torch.testing._internal.common_methods_invocations import op_db  # noqa: E402

torch.backends.flags_frozen.__globals__["__allow_nonbracketed_mutation_flag"] = _flags_were_mutable

ALL_SAMPLES = os.environ.get("TILEC_ALL_SAMPLES") == "1"
DTYPES = [torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.uint8, torch.int8, torch.bool]
TOLERANCES = {torch.float16: 4e-3, torch.bfloat16: 3e-2, torch.float32: 3e-5, torch.float64: 1e-9}


def _old_correction(operator):
    def call(input, dim=None, unbiased=None, keepdim=False, correction=None):
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        return operator(
            input, dim, keepdim, correction=int(unbiased is not False) if correction is None else correction
        )

    return call


def _any_or_all(operator):
    return lambda input, dim=None, **options: operator(input, dim, **options) if dim != () else NotImplemented


ADAPTERS = {
    "var": _old_correction(ops.var),
    "std": _old_correction(ops.std),
    "embedding": lambda weight, indices, padding_idx=None, **_: ops.embedding(indices, weight, padding_idx),
    "any": _any_or_all(ops.any),
    "all": _any_or_all(ops.all),
    "where": lambda input, condition, other: ops.where(condition, input, other),
}
NARROW = [torch.uint8, torch.int8, torch.bool]
NOT_COVERED = {
    *itertools.product(["mm", "bmm", "addmm", "conv2d", "pow"], [torch.int64, *NARROW]),
    *itertools.product(["index_add"], NARROW),
    ("scaled_dot_product_attention", torch.float64),
}
INFOS = {
    name: info
    for info in op_db
    if (name := info.name.removeprefix("nn.functional.")) in ops.__all__
    and info.variant_test_name in ("", "no_rounding_mode")
}


def samples_of(info, place, dtype, most):
    samples = list(info.sample_inputs(place, dtype))
    samples = [each for each in samples if not each.kwargs.get("dropout_p") and not each.kwargs.get("max_norm")]
    if not ALL_SAMPLES:
        samples = samples[:: -max(1, len(samples) // most)][:most]
    return samples


def call(function, sample, convert=lambda tensor: tensor):
    args, kwargs = tree_map_only(torch.Tensor, convert, ((sample.input, *sample.args), sample.kwargs))
    return function(*args, **kwargs)


def assert_matches(result, info, sample):
    """The type is PyTorch's. The values are compared with its float64 ones, since its own narrow sums are not exact."""
    expected = call(info.op, sample)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape), sample
    if not expected.is_floating_point():
        return torch.testing.assert_close(result, expected, msg=lambda text: f"{text}\n{sample}")
    if sample.kwargs.get("dtype") is None and "rms_norm" not in info.name:
        expected = call(info.op, sample, lambda x: x.double() if x.is_floating_point() else x).to(expected.dtype)
    tolerance = TOLERANCES[result.dtype]
    magnitudes = expected.nan_to_num(0, 0, 0).abs().double()
    floor = tolerance * max(1e-2, magnitudes.mean().item() if expected.numel() else 0)
    torch.testing.assert_close(
        result, expected, rtol=tolerance, atol=floor, equal_nan=True, msg=lambda text: f"{text}\n{sample}"
    )


def compare(name, place, dtype, most):
    """Gives the number of samples that tilec took."""
    info, taken = INFOS[name], 0
    if dtype not in info.supported_dtypes(place):
        return 0
    for original in samples_of(info, place, dtype, most):
        for sample in (original, original.noncontiguous()):
            with contextlib.suppress(*[NotImplementedError] * ((name, dtype) in NOT_COVERED)):
                result = call(ADAPTERS.get(name) or getattr(ops, name), sample)
                if result is not NotImplemented:
                    assert_matches(result, info, sample)
                    taken += 1
        with ops.enable():
            routed = call(info.op, original)
        assert_matches(routed, info, original)
    return taken


@pytest.mark.filterwarnings("ignore:.*degrees of freedom", "ignore:Using padding='same'")
@pytest.mark.parametrize("name", INFOS)
def test_matches_pytorch(device, place, name):
    main = torch.int64 if name.startswith("bitwise") else torch.float32
    is_slow = device.name == "sim" and not ALL_SAMPLES
    ops.stats(reset=True)
    assert compare(name, place, main, 1 if is_slow else 6) > 0
    assert ops.stats().tilec
    for dtype in [] if is_slow else DTYPES:
        if dtype != main:
            compare(name, place, dtype, 1)


def test_abs_takes_bool_as_pytorch_does_on_a_gpu(place):
    flags = torch.tensor([True, False, True], device=place)
    torch.testing.assert_close(ops.abs(flags), flags)


@pytest.mark.parametrize("name", INFOS)
def test_is_clean_under_the_sanitizer(name):
    info = INFOS[name]
    with tilec.check() as report:
        for sample in samples_of(info, "cpu", torch.int64 if name.startswith("bitwise") else torch.float32, 2):
            call(ADAPTERS.get(name) or getattr(ops, name), sample)
    assert report.launches > 0
