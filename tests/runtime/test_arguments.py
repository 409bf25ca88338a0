"""What a launch takes, and which arguments get a kernel of their own."""

import array
import collections
import ctypes
import enum
import gc
import weakref

import numpy as np
import pytest
import triton
import triton.language as tl

from tilec.errors import LaunchError


@triton.jit
def store(out, value):
    tl.store(out, value)


def fresh(kernel=store, **options):
    return triton.jit(kernel.fn, **options)


def specialised(kernel, *args, **kwargs):
    return kernel.warmup(*args, grid=(1,), **kwargs)


@pytest.mark.parametrize(
    "value, spelled, dtype",
    [
        (5, "i32", "int64"),
        (-(2**31), "i32", "int64"),
        (2**31, "i64", "int64"),
        (-(2**31) - 1, "i64", "int64"),
        (2**63, "u64", "uint64"),
        (2**64 - 1, "u64", "uint64"),
        (1, "constexpr", "int64"),
        (True, "u1", "int64"),
        (1.5, "fp32", "float64"),
        (np.int64(9), "i32", "int64"),
        (np.float32(0.25), "fp32", "float64"),
        (np.True_, "u1", "int64"),
        (enum.IntEnum("Mode", {"FAST": 6}).FAST, "i32", "int64"),
        (tl.constexpr(12), "constexpr", "int64"),
    ],
    ids=str,
)
def test_number_gets_tritons_type_and_arrives_intact(device, value, spelled, dtype):
    out = device.zeros(1, dtype)
    assert store[(1,)](out, value).src.signature["value"] == spelled
    assert out.tolist() == [getattr(value, "value", value)]


def test_only_the_facts_that_shape_code_cause_a_compile():
    kernel, out = fresh(), np.zeros(8, "int32")
    groups = [[2, 3, 17, 1001], [0, 16, 4096], [-1, -7], [-16, -32], [1], [2**40 + 1, 2**41 + 3]]
    compiled = [{specialised(kernel, out, value) for value in group} for group in groups]
    assert [len(group) for group in compiled] == [1] * len(groups)
    assert len(set.union(*compiled)) == len(groups)
    assert specialised(kernel, out, 2) is not specialised(kernel, out[1:], 2)
    assert specialised(kernel, out, 2) is specialised(kernel, out[4:], 2)
    assert specialised(kernel, out, 2) is not specialised(kernel, out.view("float32"), 2)
    assert specialised(kernel, out, 2) is not specialised(kernel, out, 2, num_warps=8)


@pytest.mark.parametrize("name", ["value", 1])
def test_do_not_specialize_gives_one_kernel_for_every_int32(name):
    kernel, out = fresh(do_not_specialize=[name]), np.zeros(1, "int32")
    assert len({specialised(kernel, out, value) for value in (1, 16, 3, -16, 0)}) == 1


def test_do_not_specialize_on_alignment_keeps_the_other_facts():
    kernel, out = fresh(do_not_specialize_on_alignment=["out", "value"]), np.zeros(8, "int32")
    assert specialised(kernel, out, 16) is specialised(kernel, out[1:], 3)
    assert specialised(kernel, out, 1).src.signature["value"] == "constexpr"


def test_equal_constants_of_different_types_are_different_kernels():
    @triton.jit
    def takes(out, VALUE: tl.constexpr):
        pass

    values = [1, 1.0, True, "1", (1,), (1.0,), None, 0.0, -0.0, 2**70, 2**70 + 1, tl.int32, tl.uint32, store]
    out = np.zeros(1)
    assert len({specialised(takes, out, value) for value in values}) == len(values)
    assert specialised(takes, out, "".join(["a", "b"])) is specialised(takes, out, "ab")
    assert specialised(takes, out, [1, 2]) is specialised(takes, out, (tl.constexpr(1), np.int32(2)))


def test_annotation_overrides_the_arguments_type(device):
    @triton.jit
    def annotated(out, wide: tl.int64, real: "tl.float64", half: tl.float16, byte: tl.uint8, whole: float):
        tl.store(out, wide << 40)
        tl.store(out + 1, real)
        tl.store(out + 2, half)
        tl.store(out + 3, byte)
        tl.store(out + 4, whole / 2)

    out = device.zeros(5, "float64")
    annotated[(1,)](out, 1, 0.1, 0.1, 200, 3)
    assert out.tolist() == [2**40, 0.1, float(np.float16(0.1)), 200, 1.5]
    with pytest.raises(LaunchError, match=r"`byte` is annotated as uint8, which cannot hold 256"):
        annotated[(1,)](out, 1, 0.1, 0.1, 256, 3)
    with pytest.raises(LaunchError, match=r"`wide` is annotated as int64, which cannot hold the float 0.5"):
        annotated[(1,)](out, 0.5, 0.1, 0.1, 0, 3)


def test_tuples_are_flattened_and_specialised_member_by_member(device):
    Pair = collections.namedtuple("Pair", ["source", "stride"])

    @triton.jit
    def gather(out, pair, terms):
        i = tl.arange(0, 4)
        tl.store(out + i, tl.load(pair.source + i * pair.stride) + terms[0] + terms[1][0])

    out, source = device.zeros(4, "int32"), device.array(range(8), "int32")
    kernel = gather[(1,)](out, Pair(source, 2), (10, (1,)))
    assert out.tolist() == [11, 13, 15, 17]
    assert kernel.src.signature == {"out": "*i32", "pair": ("*i32", "i32"), "terms": ("i32", ("constexpr",))}


def test_defaults_keywords_and_star_args_bind_as_in_python(device):
    @triton.jit
    def total(out, first=3, *rest, SCALE: tl.constexpr = 10):
        for i in tl.static_range(len(rest)):
            first += rest[i]
        tl.store(out, first * SCALE)

    out = device.zeros(1, "int32")
    for args, kwargs, expected in [((), {}, 30), ((), {"first": 4, "SCALE": 2}, 8), ((5, 6, 7), {}, 180)]:
        kernel = total[(1,)](out, *args, **kwargs)
        assert out.tolist() == [expected]
    kernel[(1,)](out, 2, (2, 2), 10)
    assert out.tolist() == [60]


def test_a_parameter_may_share_its_name_with_an_option():
    @triton.jit
    def report(out, num_stages: tl.constexpr):
        tl.store(out, num_stages)

    out = np.zeros(1, "int32")
    assert report[(1,)](out, num_stages=5).metadata.num_stages == 5
    assert out.tolist() == [5]


def test_more_arguments_than_fit_the_inline_buffers(device, tmp_path):
    import runpy

    names = [f"x{i}" for i in range(300)]
    path = tmp_path / "wide.py"
    body = "".join(f"    tl.store(out + {i}, {name})\n" for i, name in enumerate(names))
    path.write_text(f"import triton, triton.language as tl\n@triton.jit\ndef wide(out, {', '.join(names)}):\n{body}")
    out = device.zeros(300, "int32")
    runpy.run_path(str(path))["wide"][(1,)](out, **{name: i for i, name in enumerate(names)})
    assert out.tolist() == list(range(300))


class OnlyDLPack:
    def __init__(self, source):
        self.__dlpack__ = source.__dlpack__


class OnlyPointer:
    def __init__(self, address, owner=None):
        self.dtype, self.owner = tl.int32, owner
        self.data_ptr = lambda: address


@triton.jit
def double(x):
    i = tl.arange(0, 4)
    tl.store(x + i, tl.load(x + i) * 2)


@pytest.mark.parametrize(
    "wrap",
    [OnlyDLPack, lambda x: OnlyPointer(x.ctypes.data, x), lambda x: OnlyPointer(x.ctypes.data)]
    + [lambda x: triton.reinterpret(x.view("float32"), tl.int32)],
    ids=["dlpack", "pointer and owner", "bare pointer", "reinterpret"],
)
def test_other_kinds_of_tensor(wrap):
    whole = np.arange(8, dtype="int32")
    double[(1,)](wrap(whole[2:6]))
    assert whole.tolist() == [0, 1, 4, 6, 8, 10, 6, 7]


def test_pointer_into_a_plain_buffer():
    numbers, foreign = array.array("i", range(4)), (ctypes.c_int32 * 4)(1, 2, 3, 4)
    double[(1,)](OnlyPointer(numbers.buffer_info()[0], numbers))
    double[(1,)](OnlyPointer(ctypes.addressof(foreign)))
    assert (list(numbers), list(foreign)) == ([0, 2, 4, 6], [2, 4, 6, 8])


def test_table_of_pointers_reaches_arrays_that_are_not_arguments(device):
    @triton.jit
    def bump(table):
        target = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.int32))
        tl.store(target, tl.load(target) + 1)

    held = {"nested": (device.array([10], "int32"), device.array([20], "int32"))}
    bump[(2,)](device.array([device.address(each) for each in held["nested"]], "int64"))
    assert [each[0] for each in held["nested"]] == [11, 21]


def test_store_to_a_read_only_array_is_refused():
    with pytest.raises(triton.CompilationError, match="const"):
        double[(1,)](np.frombuffer(bytes(16), "int32"))


@pytest.mark.parametrize(
    "args, kwargs, error, message",
    [
        ((), {}, TypeError, r"store\(\) missing 1 required positional argument: 'value'"),
        ((1, 2), {}, TypeError, r"store\(\) takes 2 positional arguments but 3 were given"),
        ((1,), {"value": 1}, TypeError, "multiple values for argument 'value'"),
        ((1,), {"BLOCK": 1}, KeyError, "BLOCK was specified but unrecognised"),
        ((object(),), {}, TypeError, "argument `value` is a object"),
        ((2**64,), {}, OverflowError, "`value` does not fit in 64 bits"),
        ((np.zeros(1, "complex64"),), {}, TypeError, "`value` has the dtype complex64"),
        ((np.zeros(1, ">f4"),), {}, TypeError, "`value` has the dtype >f4"),
        ((tl.constexpr({}),), {}, TypeError, "must be hashable, and a dict is not"),
        ((2,), {"num_warps": 3}, ValueError, "num_warps must be a power of 2, got 3"),
        ((2,), {"num_warps": "4"}, ValueError, "num_warps must be a small integer"),
        ((2,), {"num_warps": 64}, triton.OutOfResources, "threads: the kernel needs 2048, and the limit is 1024"),
    ],
)
def test_bad_arguments_are_named(args, kwargs, error, message):
    with pytest.raises(error, match=message):
        store[(1,)](np.zeros(1, "int32"), *args, **kwargs)


def test_list_that_holds_itself_is_an_error():
    endless = []
    endless.append(endless)
    with pytest.raises(RecursionError):
        store[(1,)](np.zeros(1), endless)


@pytest.mark.parametrize(
    "grid, message",
    [
        ((2**31,), "too large on axis 0: 2147483648 programs, and the limit is 2147483647"),
        ((1, 65536, 65536), "too large on axes 1 and 2 together: 4294967296 programs, and the limit is 4294836225"),
        ((2.0,), r"must be a tuple of 1 to 3 integers, got \(2.0,\)"),
        ((1, 1, 1, 2), "must be a tuple of 1 to 3 integers"),
        ((), "must be a tuple of 1 to 3 integers"),
        (None, "must be a tuple of 1 to 3 integers"),
        (lambda meta: 4, "must be a tuple of 1 to 3 integers, got 4"),
    ],
)
def test_bad_grid_is_named(grid, message):
    with pytest.raises(triton.TritonError, match=f"the grid of store .*{message}"):
        store[grid](np.zeros(1, "int32"), 2)


def test_grid_may_be_a_list_a_callable_or_empty(device):
    @triton.jit
    def count(out, STEP: tl.constexpr = 2):
        tl.atomic_add(out, 1)

    out = device.zeros(1, "int32")
    count[[2, np.int64(3)]](out)
    count[lambda meta: (meta["STEP"], 1, 5)](out)
    count[(4, 0)](out)
    assert out.tolist() == [16]


def test_launching_leaks_neither_arguments_nor_kernels():
    kernel, out = fresh(), np.zeros(1, "int32")
    compiled = kernel[lambda meta: (1,)](out, 2)
    references = [weakref.ref(each) for each in (kernel, out, compiled)]
    del kernel, out, compiled
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
