"""Builds kernels from snippets, so that a test is a few lines of the language beside NumPy's answer."""

import itertools
import linecache
import math
import textwrap

import ml_dtypes
import numpy as np

import tilec
import tilec.language as tl

bfloat16 = np.dtype(ml_dtypes.bfloat16)
float8e4nv = np.dtype(ml_dtypes.float8_e4m3fn)
float8e5 = np.dtype(ml_dtypes.float8_e5m2)

SIGNED = ["int8", "int16", "int32", "int64"]
INTEGERS = [*SIGNED, "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]

_LANGUAGE_NAMES = {"bool": "int1", "float8_e4m3fn": "float8e4nv", "float8_e5m2": "float8e5"}
_serial = itertools.count()


def language_type(dtype):
    name = np.dtype(dtype).name
    return getattr(tl, _LANGUAGE_NAMES.get(name, name))


def random(shape, dtype="float32", low=None, high=None, seed=0):
    """Integers over their whole range and normal floats; with bounds, whole numbers from `low` to `high`."""
    generator, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if low is not None:
        return np.asarray(generator.integers(low, high + 1, shape)).astype(dtype)
    if dtype.kind == "b":
        return np.asarray(generator.random(shape) < 0.5)
    if dtype.kind in "iu":
        return np.asarray(generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
    return np.asarray(generator.standard_normal(shape)).astype(dtype)


def define(source, **scope):
    """Runs a module's source, and gives its globals."""
    path, source = f"<snippet {next(_serial)}>", textwrap.dedent(source).lstrip("\n")
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    scope = {"__name__": "snippet", "triton": tilec, "tl": tl, "libdevice": tl.extra.libdevice, "math": math, **scope}
    exec(compile(source, path, "exec"), scope)
    return scope


def kernel(parameters, body, **scope):
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return define(f"@triton.jit\ndef kernel({parameters}):\n{body}\n", **scope)["kernel"]


def offsets(shape):
    """The source of a tile's row-major offsets."""
    terms = []
    for axis, extent in enumerate(shape):
        index = ", ".join(":" if other == axis else "None" for other in range(len(shape)))
        terms.append(f"tl.arange(0, {extent})[{index}] * {math.prod(shape[axis + 1 :])}")
    return f"({' + '.join(terms) or 0})"


def assert_matches(actual, expected, tolerance=0.0, label=""):
    """`tolerance` is relative to each value, or to 1 for smaller ones."""
    if expected.dtype.kind in "iub":
        np.testing.assert_array_equal(actual, expected, err_msg=label)
    else:
        np.testing.assert_allclose(actual.astype("f8"), expected.astype("f8"), tolerance, tolerance, err_msg=label)


def check(device, expected, inputs=None, *, setup="", tolerance=0.0, scope=None, **options):
    """Checks the type, shape and values of each expression in `expected`, all in one kernel.

    The expressions see each array of `inputs` as a tile of its shape, and whatever the statements of `setup` assign.
    """
    inputs = {name: np.asarray(value) for name, value in (inputs or {}).items()}
    expected = {source: np.asarray(value) for source, value in expected.items()}
    lines = [f"{name} = tl.load({name}_ptr + {offsets(value.shape)})" for name, value in inputs.items()]
    lines.append(textwrap.dedent(setup))
    for index, (source, value) in enumerate(expected.items()):
        lines += [
            f"result = {source}",
            f"tl.static_assert(result.dtype == out{index}.dtype.element_ty, f'result {index} is {{result}}')",
            f"tl.static_assert(result.shape == {value.shape}, f'result {index} is {{result}}')",
            f"tl.store(out{index} + {offsets(value.shape)}, result)",
        ]
    parameters = [f"{name}_ptr" for name in inputs] + [f"out{index}" for index in range(len(expected))]
    outputs = [device.empty(value.shape, value.dtype) for value in expected.values()]
    function = kernel(", ".join(parameters), "\n".join(lines), **(scope or {}))
    function[(1,)](*map(device.array, inputs.values()), *outputs, **options)
    for (source, value), output in zip(expected.items(), outputs, strict=True):
        assert_matches(output, value, tolerance, source)
