"""`tilec check` and `tilec profile` on thread-level kernels."""

import numpy as np
import pytest
from simt.test_threads import thread_kernel

import tilec
from tilec.profile.session import Profiler

REVERSE = """
values = simt.shared(tl.int32, 64)
tl.store(values + i, i)
{}
tl.store(out + i, tl.load(values + 63 - i))
"""


def check(body, size=64, **options):
    out = np.zeros(size, "int32")
    with tilec.check(raises=False, **options) as report:
        thread_kernel("out", body)[(1,)](out, num_threads=64)
    return out, report.findings


def test_a_correct_kernel_runs_and_is_clean():
    out, findings = check(REVERSE.format("simt.syncthreads()"))
    assert not findings and out.tolist() == list(range(63, -1, -1))


@pytest.mark.parametrize("barrier", ["pass", "simt.syncwarp()"])
def test_a_missing_barrier_is_a_race_between_two_lines(barrier):
    [finding] = check(REVERSE.format(barrier))[1]
    assert finding.kind == "shared-race" and {finding.line, finding.notes[0].place.line} == {5, 7}


def test_a_launch_goes_on_after_a_race():
    out, findings = check("tl.store(simt.shared(tl.int32, 1), i)\ntl.store(out + i, 1)")
    assert [(each.kind, each.line) for each in findings] == [("shared-race", 4)] and out.all()


@pytest.mark.parametrize(
    "body, kind, line",
    [
        ("if i < 32:\n    simt.syncthreads()", "barrier-divergence", 5),
        ("if i % 2 == 0:\n    simt.syncthreads()", "barrier-divergence", 5),
        ("if i > 60:\n    return\nsimt.syncthreads()", "barrier-divergence", 6),
        ("for j in range(i // 32 + 1):\n    simt.syncthreads()", "barrier-divergence", 5),
        ("if i < 32:\n    tl.store(out, simt.allreduce_sum(i, threads=64))", "barrier-divergence", 5),
        (
            "if i < 8:\n    i = simt.shuffle(i, 0)\nsimt.syncthreads()\ntl.store(out, i)",
            "barrier-divergence",
            5,
        ),
        ("tl.store(out + i + 1, 1)", "out-of-bounds", 4),
        ("tl.store(simt.shared(tl.int32, 32) + i, 1)", "out-of-bounds", 4),
        ("tl.store(out + i, tl.load(simt.shared(tl.int32, 64) + i))", "uninitialized", 4),
        ("assert i < 63", "assert", 4),
    ],
)
def test_faults(body, kind, line):
    assert [(each.kind, each.line) for each in check(body)[1]] == [(kind, line)]


def test_a_fault_that_ends_the_launch_cannot_be_hidden():
    with pytest.raises(tilec.errors.ExecutionError, match="cannot go on"):
        check("tl.store(out + i + 1, 1)", suppress=["out-of-bounds"])


def test_symbolic_mode_never_calls_them_clean():
    assert [each.kind for each in check("tl.store(out + i, 1)", symbolic=True)[1]] == ["undecided"]


def test_only_one_config_leaves_its_effects():
    configs = [tilec.Config({"num_threads": 3}), tilec.Config({"num_threads": 5})]
    out = np.zeros(1, "int32")
    with tilec.check(suppress=["tuned-in-place", "config-mismatch"]):
        tilec.autotune(configs, key=[])(thread_kernel("out", "tl.atomic_add(out, 1)"))[(1,)](out)
    assert out[0] in (3, 5)


def test_the_profile_runs_them_and_names_the_strategy():
    out, profiler = np.zeros(64, "int32"), Profiler(sanitizes=True)
    with profiler.active():
        thread_kernel("out", "tl.atomic_add(out + i, simt.allreduce_max(i, threads=64))")[(1,)](out, num_threads=64)
    assert (out == 63).all() and "across warps" in str(profiler.to_json()["kernels"][0]["lines"][3]["notes"])


@pytest.mark.parametrize(
    "body, kinds",
    [
        ("tl.store(out, i)", ["race"]),
        ("tl.store(out, 7)", []),
        ("tl.store(out + i, i + 1)\nv = tl.load(out + 63 - i)\ntl.store(out + 64 + i, v)", ["race"]),
        ("tl.store(out + i, i + 1)\nsimt.syncthreads()\ntl.store(out + 64 + i, tl.load(out + 63 - i))", []),
        ("tl.atomic_add(out, 1)", []),
    ],
)
def test_threads_race_on_global_memory(body, kinds):
    assert sorted({finding.kind for finding in check(body, 128)[1]}) == kinds


@pytest.mark.parametrize("order, races", [("acq_rel", False), ("relaxed", True)])
def test_blocks_race_unless_a_release_and_an_acquire_order_them(order, races):
    body = f"""
if i == 0:
    tl.store(out + 1 + tl.program_id(0), 5)
    if tl.atomic_add(out, 1, sem="{order}") == 3:
        tl.store(out + 5, tl.load(out + 1) + tl.load(out + 2) + tl.load(out + 3) + tl.load(out + 4))
"""
    out = np.zeros(6, "int32")
    with tilec.check(raises=False) as report:
        thread_kernel("out", body)[(4,)](out, num_threads=32)
    assert {finding.kind for finding in report.findings} == ({"race"} if races else set()) and out[5] == 20


@pytest.mark.parametrize("index, is_outside", [("i", False), ("i + 1", True), ("i - 1", True)])
def test_an_access_stays_in_its_own_shared_array(index, is_outside):
    arrays = "a, b, c = simt.shared(tl.int32, 64), simt.shared(tl.int32, 64), simt.shared(tl.int32, 64)"
    body = f"{arrays}\ntl.store(a + i, 1)\ntl.store(c + i, 1)\nsimt.syncthreads()\ntl.store(b + {index}, 2)"
    assert [finding.kind for finding in check(body)[1]] == ["out-of-bounds"] * is_outside
