"""Each report fires, at the right line, when one thing is taken from good PTX or changed in it.

The programs are in ptx/. A comment at the end of a line is that line's name.
"""

from pathlib import Path

import numpy as np
import pytest
from sim.harness import aligned, run

from tilec._core import sim
from tilec.errors import ExecutionError

U32_ELEMENT = 2
WORDS = np.arange(512, dtype=np.uint32) ** 2
HALVES = (np.arange(128) % 5).astype(np.float16)
COLUMN_SUMS = HALVES.reshape(2, 8, 8).sum((0, 2))

# The threads, the input and the output of each program.
PROGRAMS = {
    "reverse": (64, WORDS[:50], 2 * WORDS[49::-1] + 1),
    "swap_in_warp": (32, WORDS, np.array([lane + 100 * (lane ^ 1 >= 7) for lane in range(32)], np.uint32)),
    "copy_async": (64, WORDS, WORDS[252::-4] + WORDS[256::4]),
    "copy_with_mbarrier": (64, WORDS, WORDS[:32]),
    "wgmma": (128, HALVES, np.tile(2 * COLUMN_SUMS[::2] + 1, 32).astype(np.float32)),
    "specialised": (96, WORDS, WORDS[:320].reshape(5, 64).sum(0, np.uint32)),
}


def path_of(program):
    return Path(__file__).parent / "ptx" / f"{program}.ptx"


def line_named(program, name):
    (number,) = [
        at for at, line in enumerate(path_of(program).read_text().splitlines(), 1) if line.endswith(f"// {name}")
    ]
    return number


def run_program(program, changed_line=None, old=None, new=""):
    """Each line is its own source line. With no `old`, the whole of the changed line goes."""
    lines = path_of(program).read_text().splitlines()
    if changed_line:
        line = lines[line_named(program, changed_line) - 1]
        assert old is None or old in line
        lines[line_named(program, changed_line) - 1] = new if old is None else line.replace(old, new)
    body = "\n".join(f".loc 1 {number} 1\n{line}" for number, line in enumerate(lines, 1))
    threads, values, expected = PROGRAMS[program]
    source, target = aligned(values), aligned(np.zeros_like(expected))
    maps = [
        sim.encode_tiled(U32_ELEMENT, source.ctypes.data, [64, 5], [256], [64, 1]),
        sim.encode_tiled(U32_ELEMENT, target.ctypes.data, [64], [], [64]),
    ]
    # The second block runs its warps in the other order.
    options = {"threads": threads, "blocks": 2, "host_threads": 1, "shared": 2048}
    run(body, source, target, *maps, module=f'.file 1 "{path_of(program)}"', **options)
    return target


@pytest.mark.parametrize("program", PROGRAMS)
def test_good_program_is_right_and_draws_no_report(program):
    np.testing.assert_array_equal(run_program(program), PROGRAMS[program][2])


REMOVALS = [
    ("reverse", "barrier after the write", "shared-memory race .* a read by thread 18 after a write", "read"),
    ("reverse", "barrier after the read", "shared-memory race .* a read by thread 0 after a write", "read"),
    ("reverse", "total starts at zero", "stored to global memory: %r5 is read before it is written", "store"),
    ("reverse", "write", "stored to global memory: shared byte .* is read before it is written", "store"),
    ("swap_in_warp", "warp barrier", "shared-memory race .* thread 0 after a write by thread 1", "read"),
    ("copy_async", "first wait", "missing wait .* cp.async write", "first read"),
    ("copy_async", "second commit", "missing wait .* cp.async write", "first read"),
    ("copy_async", "second wait", "missing wait .* cp.async write", "second read"),
    ("copy_async", "barrier after the wait", "(?s)read before it is written.*a barrier or a wait is missing", None),
    ("copy_with_mbarrier", "wait", "(?s)read before it is written.*a barrier or a wait is missing", None),
    ("copy_with_mbarrier", "arrive", "deadlock", "wait"),
    ("wgmma", "proxy fence", "missing proxy fence", "first product"),
    ("wgmma", "barrier before the product", "shared-memory race .* a wgmma read", "first product"),
    ("wgmma", "first fence", "no wgmma.fence comes before the first wgmma", "first product"),
    ("wgmma", "second fence", "no wgmma.fence comes between a write of %r4 and this wgmma", "second product"),
    ("wgmma", "first commit", "%r4 is written while a wgmma .* may still be running", "use"),
    ("wgmma", "first wait", "%r4 is written while a wgmma .* may still be running", "use"),
    ("wgmma", "second wait", "missing wait .* a wgmma read", "reuse"),
    ("specialised", "barrier after init", "shared-memory race .* mbarrier access", "wait for full"),
    ("specialised", "wait for full", r"missing wait .* while a bulk \(TMA\) load", "read"),
    ("specialised", "wait for empty", "gets more than the 1 arrivals", "expect"),
    ("specialised", "expect", "deadlock", "wait for full"),
    ("specialised", "release", "deadlock", "wait for full"),
    ("specialised", "warp barrier", r"shared-memory race .* \(TMA\) load .* after a read", "load"),
    ("specialised", "proxy fence", "missing proxy fence", "store"),
    ("specialised", "named barrier", r"shared-memory race .* \(TMA\) store", None),
    ("specialised", "wait for the store", "the block ends while this bulk store", "store"),
]

CHANGES = [
    ("reverse", "load", "@%p0", "", "global read of 4 bytes is out of bounds: .* byte 200 of `array0`", "load"),
    ("reverse", "store", "@%p0", "", "an undefined value is stored", "store"),
    ("reverse", "read", "@%p0", "", "shared access of 4 bytes is out of bounds: it is at shared byte -4", "read"),
    ("reverse", "load", "[%d0]", "[%d0+2]", "not aligned to 4 bytes", "load"),
    ("reverse", "write", "[%r0]", "[%r0+2]", "misaligned: it is at shared byte 2", "write"),
    ("reverse", "barrier after the write", "bar", "@%p0 bar", "only some threads reach", "barrier after the write"),
    ("reverse", "load", "@%p0 ld", "@!%p0 exit; ld", "only some threads reach this barrier", "barrier after the write"),
    ("reverse", "load", "@%p0", "@%p9", "decides whether an instruction runs: %p9 is read before", "load"),
    ("swap_in_warp", "shuffle", "shfl", "@%p0 shfl", "only some threads reach", "shuffle"),
    ("swap_in_warp", "shuffle", "-1;", "0xFFFF;", "lane 16 is not in its own mask", "shuffle"),
    (
        "swap_in_warp",
        "shuffle",
        "shfl",
        "@!%p0 exit; shfl",
        "a shuffle reads lane 7, which does not take part",
        "store",
    ),
    ("specialised", "expect", "256", "512", "deadlock", "wait for full"),
    ("specialised", "wait for full", "%r3", "0", "deadlock", "wait for empty"),
    ("specialised", "load", "{0,", "{1,", "innermost coordinate .* not a multiple of 16 bytes", "load"),
    ("specialised", "load", "[%r4]", "[%r4+16]", "multiple of 128", "load"),
    ("specialised", "named barrier", "bar", "ld.global.b32 %r2, [%arg1]; bar", "may overtake a global load", "store"),
    ("specialised", "store", "{0}", "{-4}", "cannot start at a negative coordinate", "store"),
    ("specialised", "named barrier", "64", "96", "only some of the threads that a barrier", "named barrier"),
    ("specialised", "named barrier", ", 64", "", "only some of the threads that a barrier", "named barrier"),
]


@pytest.mark.parametrize(
    ("program", "line", "old", "new", "message", "blamed"),
    [(program, line, None, "", *rest) for program, line, *rest in REMOVALS] + CHANGES,
)
def test_broken_program_is_reported(program, line, old, new, message, blamed):
    with pytest.raises(ExecutionError, match=message) as caught:
        run_program(program, line, old, new)
    assert caught.value.file == str(path_of(program))
    assert blamed is None or caught.value.line == line_named(program, blamed)


def test_race_report_shows_both_accesses():
    with pytest.raises(ExecutionError) as caught:
        run_program("swap_in_warp", "warp barrier")
    report = str(caught.value)
    assert "    ld.shared.b32 %r2, [%r1];" in report  # The source line.
    assert "in thread 0 (warp 0, lane 0) of block (0, 0, 0) of kernel" in report
    assert "the earlier access is at" in report
    assert "swap_in_warp.ptx:4:1 (PTX line" in report


def test_deadlock_report_says_what_each_warp_waits_for():
    with pytest.raises(ExecutionError) as caught:
        run_program("specialised", "expect", "256", "512")
    assert "warps 0-1: waiting for parity 0 of the mbarrier at shared byte 768" in str(caught.value)
    assert "still expects 0 of 1 arrivals and 256 bytes" in str(caught.value)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("frobnicate.b32 %r0, %r1;", "does not know the PTX instruction `frobnicate.b32`"),
        ("bra skip; tcgen05.fence::before_thread_sync; skip:", "sm_90 has no tensor memory"),
        ("add.quickly.s32 %r0, %r1, %r2;", "`add.quickly.s32`: the simulator does not know .quickly"),
        ("add.s32 %r0, %r1;", "too few operands"),
        ("add.s32 %r0, %r1, %r2, %r3;", "too many operands"),
        ("add.s32 %r0, %r1, %d2;", "`%d2` has 64 bits, but is used as .s32"),
        ("add.s32 %r0, %r1, %r64;", "`%r64` is not a register"),
        ("cvt.f16.f32 %h0, %r0;", "needs a rounding"),
        ("bra nowhere;", "no label `nowhere`"),
        ("mov.b32 %r0, 12q;", "not a valid number"),
        ("mov.b32 %r0 1;", "expected `;`"),
        (".texref t;", "does not know the PTX directive `.texref`"),
    ],
)
def test_bad_text_is_refused_by_name(body, message):
    with pytest.raises(ExecutionError, match=message):
        run(body)


def test_instruction_that_the_target_lacks_is_refused():
    with pytest.raises(ExecutionError, match="needs sm_90, and the target is sm_80"):
        run("elect.sync _|%p0, -1;", target="sm_80")
