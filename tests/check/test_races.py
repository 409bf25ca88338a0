import numpy as np
import pytest

import tilec
import tilec.language as tl


def kinds(launch):
    with tilec.check(raises=False) as report:
        launch()
    return sorted({finding.kind for finding in report.findings})


@tilec.jit
def publish(data, flag, out, writer, RELEASE: tl.constexpr, ACQUIRE: tl.constexpr, SCOPE: tl.constexpr):
    if tl.program_id(0) == writer:
        tl.store(data, 7)
        tl.atomic_xchg(flag, 1, sem=RELEASE, scope=SCOPE)
    while tl.atomic_add(flag, 0, sem=ACQUIRE, scope=SCOPE) == 0:
        pass
    tl.store(out + tl.program_id(0), tl.load(data))


@pytest.mark.parametrize("writer", [0, 1999])
@pytest.mark.parametrize(
    "release, acquire, scope, is_ordered",
    [
        ("release", "acquire", "gpu", True),
        ("acq_rel", "acq_rel", "sys", True),
        ("relaxed", "acquire", "gpu", False),
        ("release", "relaxed", "gpu", False),
        ("release", "acquire", "cta", False),
    ],
)
def test_a_flag_orders_only_with_release_and_acquire(writer, release, acquire, scope, is_ordered):
    data, flag, out = np.zeros(1, "int32"), np.zeros(1, "int32"), np.zeros(2000, "int32")
    found = kinds(lambda: publish[(2000,)](data, flag, out, writer, release, acquire, scope))
    assert found == ([] if is_ordered else ["race"])
    assert (out == 7).all()


@pytest.mark.parametrize("locks, expected", [(1, []), (4, []), (8, ["race"])])
def test_a_lock_protects_only_what_always_takes_that_lock(locks, expected):
    @tilec.jit
    def count(totals, locks, n):
        lock, total = locks + tl.program_id(0) % n, totals + tl.program_id(0) % 4
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(total, tl.load(total) + 1)
        tl.atomic_xchg(lock, 0)

    totals = np.zeros(4, "int32")
    assert kinds(lambda: count[(400,)](totals, np.zeros(8, "int32"), locks)) == expected
    assert totals.tolist() == [100] * 4


def test_an_unrelated_atomic_does_not_hide_a_race():
    @tilec.jit
    def count(total, calls):
        tl.atomic_add(calls, 1)
        tl.store(total, tl.load(total) + 1)
        tl.atomic_add(calls, 1)

    assert kinds(lambda: count[(3,)](np.zeros(1, "int32"), np.zeros(1, "int32"))) == ["race"]


def test_zeroing_in_the_kernel_races_with_the_other_programs_atomics():
    @tilec.jit
    def total(out, zeroer):
        if tl.program_id(0) == zeroer:
            tl.store(out, 0)
        tl.atomic_add(out, 1)

    for zeroer, expected in [(0, ["race"]), (3, ["race"]), (9, [])]:
        assert kinds(lambda zeroer=zeroer: total[(4,)](np.ones(1, "int32"), zeroer)) == expected


def test_reading_back_a_sum_that_others_add_to():
    @tilec.jit
    def peek(total, out):
        tl.atomic_add(total, 1)
        if tl.program_id(0) == 3:
            tl.store(out, tl.load(total))

    assert kinds(lambda: peek[(4,)](np.zeros(1, "int32"), np.zeros(1, "int32"))) == ["race"]


def test_a_program_that_reads_and_then_writes_races_with_an_earlier_reader():
    @tilec.jit
    def last_one_writes(cell, out):
        tl.store(out + tl.program_id(0), tl.load(cell))
        tl.store(cell, tl.load(cell) + 1, tl.program_id(0) == 3)

    assert kinds(lambda: last_one_writes[(4,)](np.zeros(1, "int32"), np.zeros(4, "int32"))) == ["race"]


@pytest.mark.parametrize("step, expected", [(4, []), (3, ["race"])])
def test_races_are_exact_to_the_byte_across_types(step, expected):
    @tilec.jit
    def mixed(raw, step):
        if tl.program_id(0) == 0:
            tl.store(raw.to(tl.pointer_type(tl.int32)), -1)
        else:
            tl.store(raw + step + tl.arange(0, 4), 1)

    assert kinds(lambda: mixed[(2,)](np.zeros(16, "int8"), step)) == expected


def test_waiting_for_a_program_that_never_signals_is_a_deadlock():
    arrays = [np.zeros(size, "int32") for size in (1, 1, 3)]
    assert kinds(lambda: publish[(3,)](*arrays, 5, "release", "acquire", "gpu")) == ["deadlock"]
