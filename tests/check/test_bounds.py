"""Bounds and overflow, which both modes decide."""

import numpy as np
import pytest

import tilec
import tilec.language as tl

both_modes = pytest.mark.parametrize("symbolic", [False, True], ids=["run", "symbolic"])


def findings(launch, **options):
    with tilec.check(raises=False, **options) as report:
        launch()
    return report.findings


def kinds(launch, **options):
    return [finding.kind for finding in findings(launch, **options)]


@tilec.jit
def copy(source, target, n, shift, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + i, tl.load(source + i + shift, i < n), i < n)


@both_modes
@pytest.mark.parametrize("shift, distance, program, lane", [(1, 4, 2, 7), (-1, -4, 0, 0)])
def test_one_element_outside_names_its_lane(symbolic, shift, distance, program, lane):
    source, target = np.ones(40, "float32"), np.zeros(40, "float32")
    [finding] = findings(lambda: copy[(3,)](source, target, 40, shift, 16), symbolic=symbolic)
    assert (finding.kind, finding.distance) == ("out-of-bounds", distance)
    assert (finding.program_id, finding.lane) == ((program, 0, 0), (lane,))
    assert finding.argument == ("source", (40,), (1,), 0, 40)
    assert finding.launch.file == __file__


@both_modes
@pytest.mark.parametrize("name", ["add", "min", "max", "and", "or", "xor", "xchg", "cas"])
@pytest.mark.parametrize("size", [31, 32])
def test_every_atomic(symbolic, name, size):
    @tilec.jit
    def update(cells, NAME: tl.constexpr):
        at = cells + tl.program_id(0) * 8 + tl.arange(0, 8)
        ones = tl.full((8,), 1, tl.int32)
        if NAME == "cas":
            tl.atomic_cas(at, ones - 1, ones)
        else:
            getattr(tl, "atomic_" + NAME)(at, ones)

    found = findings(lambda: update[(4,)](np.zeros(size, "int32"), name), symbolic=symbolic)
    assert [(each.kind, each.program_id, each.lane) for each in found] == [("out-of-bounds", (3, 0, 0), (7,))] * (
        32 - size
    )


@both_modes
@pytest.mark.parametrize("name", ["add", "min", "max"])
def test_float_atomics_make_one_finding(symbolic, name):
    @tilec.jit
    def update(cells, NAME: tl.constexpr):
        i = tl.arange(0, 8)
        getattr(tl, "atomic_" + NAME)(cells + i, tl.load(cells) + i, i != 3)

    assert kinds(lambda: update[(1,)](np.zeros(7, "float32"), name), symbolic=symbolic) == ["out-of-bounds"]


@tilec.jit
def row_sums(x, out, row_stride, column_stride, columns, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * row_stride + c * column_stride, c < columns, 0)
    tl.store(out + tl.program_id(0), tl.sum(row))


@both_modes
@pytest.mark.parametrize(
    "take",
    [lambda x: x[2:8, 3:9], lambda x: x[2:14:2, 1:13:2], lambda x: x.T[3:9, 2:8], lambda x: x[9:3:-1, 9:3:-1]],
    ids=["block", "strided", "transposed", "reversed"],
)
def test_a_view_admits_its_own_elements_only(symbolic, take):
    view, out = take(np.ones((16, 16), "float32")), np.zeros(7, "float32")
    strides = [stride // 4 for stride in view.strides]
    assert kinds(lambda: row_sums[(6,)](view, out, *strides, 6, 32), symbolic=symbolic) == []
    assert kinds(lambda: row_sums[(6,)](view, out, *strides, 7, 32), symbolic=symbolic) == ["outside-view"]
    assert kinds(lambda: row_sums[(7,)](view, out, *strides, 6, 32), symbolic=symbolic) == ["outside-view"]


@both_modes
def test_each_lane_keeps_the_tensor_that_it_came_from(symbolic):
    @tilec.jit
    def interleave(short, long, out, n):
        i = tl.arange(0, 16)
        tl.store(out + i, tl.load(tl.where(i < n, short, long) + i))

    arrays = [np.ones(size, "float32") for size in (4, 16, 16)]
    assert kinds(lambda: interleave[(1,)](*arrays, 4), symbolic=symbolic) == []
    [finding] = findings(lambda: interleave[(1,)](*arrays, 5), symbolic=symbolic)
    assert finding.argument.name == "short"


@both_modes
def test_a_wrap_counts_as_its_type_reads_it(symbolic):
    @tilec.jit
    def far(x, start, UNSIGNED: tl.constexpr):
        base = start.to(tl.uint32) if UNSIGNED else start
        offset = (base + tl.program_id(0)).to(tl.int64)
        tl.store(x + (offset - start.to(tl.int64)), 1)

    x = np.zeros(4, "int32")
    assert kinds(lambda: far[(4,)](x, 2**31 - 2, True), symbolic=symbolic) == []
    [finding] = findings(lambda: far[(4,)](x, 2**31 - 2, False), symbolic=symbolic)
    assert finding.kind == "index-overflow"
    assert finding.notes[0].place.line == finding.line - 1


@both_modes
def test_a_wrap_in_a_masked_lane_is_harmless(symbolic):
    x, out = np.ones(4, "float32"), np.zeros(1, "float32")
    assert kinds(lambda: row_sums[(1,)](x, out, 0, 2**30, 1, 8), symbolic=symbolic) == []


def test_a_stray_store_is_not_carried_out():
    pool = np.zeros(32, "float32")
    first = np.frombuffer(memoryview(pool)[:16], "float32")
    assert kinds(lambda: copy[(1,)](pool + 1, first, 32, 0, 32)) == ["out-of-bounds"]
    assert pool.tolist() == [1] * 16 + [0] * 16


def test_pointer_tables_are_held_to_the_storage_that_they_point_into():
    @tilec.jit
    def heads(table, out, n):
        i = tl.arange(0, 8)
        row = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
        tl.store(out + tl.program_id(0), tl.sum(tl.load(row + i, i < n, 0)))

    rows, out = [np.ones(8, "float32"), np.ones(6, "float32")], np.zeros(2, "float32")
    table = np.array([row.ctypes.data for row in rows], "int64")
    assert kinds(lambda: heads[(2,)](table, out, 6)) == []
    assert out.tolist() == [6, 6]
    [finding] = findings(lambda: heads[(2,)](table, out, 7))
    assert (finding.kind, finding.program_id, finding.distance) == ("out-of-bounds", (1, 0, 0), 4)
    assert kinds(lambda: heads[(2,)](table, out, 6), symbolic=True) == ["data-dependent"]


def test_a_stray_load_does_not_lead_to_more_findings():
    @tilec.jit
    def chase(indices, table, out):
        i = tl.arange(0, 8)
        index = tl.load(indices + i)
        tl.store(out + i, tl.load(table + index - 1) // index)

    ones = np.ones(8, "int32")
    assert kinds(lambda: chase[(1,)](ones[:7].copy(), ones, ones.copy())) == ["out-of-bounds"]


def test_a_misaligned_atomic_is_reported():
    @tilec.jit
    def bump(raw):
        tl.atomic_add((raw + 2).to(tl.pointer_type(tl.int32)), 1)

    assert kinds(lambda: bump[(1,)](np.zeros(16, "int8"))) == ["misaligned"]


def test_the_address_is_explained():
    source, target = np.ones(40, "float32"), np.zeros(40, "float32")
    [finding] = findings(lambda: copy[(3,)](source, target, 40, 5, 16))
    steps = {step.expression: step.value for step in finding.address}
    assert steps["source + i + shift"] == "source + 40"
    assert (steps["tl.program_id(0)"], steps["tl.arange(0, BLOCK)"], steps["shift"]) == ("2", "3", "5")
