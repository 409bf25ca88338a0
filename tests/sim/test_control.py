"""Divergence, calls, printing, and threads and blocks that wait for each other."""

import numpy as np
import pytest
from sim.harness import aligned, run

from tilec.errors import ExecutionError

STORE_R0 = "mad.wide.u32 %d9, %thread, 4, %arg0; st.global.b32 [%d9], %r0;"


def test_lanes_that_loop_different_numbers_of_times_meet_at_a_shuffle():
    result = aligned(np.zeros(40, np.uint32))
    # The loop lies after the place where its lanes join, as compilers put cold code.
    body = f"""
        mov.b32 %r1, 0; mov.b32 %r2, %thread;
        test: setp.ne.u32 %p0, %r2, 0; @%p0 bra body;
        shfl.sync.bfly.b32 %r0, %r1, 1, 31, -1;
        {STORE_R0} exit;
        body: add.u32 %r1, %r1, %r2; sub.u32 %r2, %r2, 1; bra test;
    """
    run(body, result, threads=40)
    np.testing.assert_array_equal(result, np.cumsum(np.arange(40))[np.arange(40) ^ 1])


LOOK_UP = """
.global .align 4 .u32 table[4] = {10, 20, 30, 40};
.func (.param .b32 result) look_up(.param .b32 index);
.func (.param .b32 result) look_up(.param .b32 index) {
    .reg .b32 %x; .reg .b64 %a, %b; .local .align 4 .b8 copy[4];
    ld.param.b32 %x, [index];
    mov.b64 %a, table; mad.wide.u32 %a, %x, 4, %a; ld.global.nc.b32 %x, [%a];
    cvta.local.u64 %b, copy; st.b32 [%b], %x; ld.local.b32 %x, [copy];
    st.param.b32 [result], %x;
    ret;
}
"""


def call(argument):
    return f"""{{ .param .b32 in; .param .b32 out; st.param.b32 [in], {argument};
                  call (out), look_up, (in); ld.param.b32 %r0, [out]; }}"""


def test_lanes_return_to_their_own_calls():
    result = aligned(np.zeros(4, np.uint32))
    body = f"""
        setp.lt.u32 %p0, %thread, 2; @%p0 bra other;
        {call("%thread")} add.u32 %r0, %r0, 1; bra done;
        other: {call(3)}
        done: {STORE_R0}
    """
    run(body, result, threads=4, module=LOOK_UP)
    assert result.tolist() == [40, 40, 31, 41]


def test_fault_in_a_library_function_is_reported_at_the_call():
    with pytest.raises(ExecutionError, match="byte 16 of `table`") as caught:
        run(f".loc 1 12 5\n{call(4)}", module=f'.file 1 "missing.py"\n{LOOK_UP}')
    assert (caught.value.file, caught.value.line) == ("missing.py", 12)


def test_local_variable_outlives_its_scope():
    result = aligned(np.zeros(1, np.uint32))
    scoped = "{ .local .b32 kept; st.local.b32 [kept], 7; cvta.local.u64 %d0, kept; }"
    run(f"{scoped} {call(1)} ld.b32 %r0, [%d0]; {STORE_R0}", result, threads=1, module=LOOK_UP)
    assert result[0] == 7


def test_recursion_is_refused():
    with pytest.raises(ExecutionError, match="recursive"):
        run("call forever;", module=".func forever() { call forever; ret; }")


def string(name, text):
    return f".global .b8 {name}[] = {{{', '.join(map(str, text.encode()))}, 0}};"


def test_printf_reads_each_argument_at_its_alignment():
    module = f"""
        .extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 arguments);
        {string("format", "%3i|%.2f|%#llx|%s|100%%;")} {string("word", "end")}
    """
    body = """
        .local .align 8 .b8 values[32]; .param .b64 first; .param .b64 second; .param .b32 count;
        sub.s32 %r0, 0, %thread; st.local.b32 [values], %r0; st.local.f64 [values+8], 2.5;
        st.local.b64 [values+16], 255;
        cvta.global.u64 %d0, word; st.local.b64 [values+24], %d0;
        cvta.global.u64 %d0, format; st.param.b64 [first], %d0; cvta.local.u64 %d1, values; st.param.b64 [second], %d1;
        call (count), vprintf, (first, second);
    """
    assert run(body, threads=2, module=module) == "  0|2.50|0xff|end|100%; -1|2.50|0xff|end|100%;"


def test_trap_names_its_thread():
    with pytest.raises(ExecutionError, match="(?s)trapped.*thread 37"):
        run("setp.eq.u32 %p0, %thread, 37; @%p0 trap;", threads=64)


@pytest.mark.parametrize("host_threads", [1, 3])
def test_blocks_that_wait_for_later_blocks_go_on(host_threads):
    turn = aligned([11], np.uint32)
    body = """
        mov.u32 %r0, %ctaid.x;
        again: ld.acquire.gpu.global.b32 %r1, [%arg0]; setp.ne.u32 %p0, %r0, %r1; @%p0 bra again;
        bar.sync 0; setp.eq.u32 %p1, %thread, 0; @%p1 red.release.gpu.global.add.s32 [%arg0], -1;
    """
    run(body, turn, threads=64, blocks=12, host_threads=host_threads)
    assert turn[0] == 2**32 - 1


def test_lanes_of_one_warp_take_a_lock_in_turn():
    state = aligned([0, 0], np.uint32)
    body = """
        again: atom.acquire.gpu.global.cas.b32 %r0, [%arg0], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra again;
        ld.global.b32 %r1, [%arg0+4]; add.u32 %r1, %r1, 1; st.global.b32 [%arg0+4], %r1;
        st.release.gpu.global.b32 [%arg0], 0;
    """
    run(body, state, threads=64, blocks=3)
    assert state.tolist() == [0, 192]


@pytest.mark.parametrize("host_threads", [1, 3])
def test_flag_that_nobody_sets_is_a_deadlock(host_threads):
    body = "again: ld.volatile.global.b32 %r0, [%arg0]; setp.eq.u32 %p0, %r0, 0; @%p0 bra again;"
    with pytest.raises(ExecutionError, match="deadlock: all 5 running blocks wait"):
        run(body, aligned([0], np.uint32), blocks=5, host_threads=host_threads)


def test_long_loop_that_ends_is_no_deadlock():
    result = aligned(np.zeros(1, np.uint32))
    body = f"""
        mov.b32 %r0, 0;
        again: ld.volatile.global.b32 %r1, [%arg0]; add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 50000; @%p0 bra again;
        {STORE_R0}
    """
    run(body, result, threads=1)
    assert result[0] == 50000


def test_arrive_and_sync_order_a_producer_and_a_consumer():
    result = aligned(np.zeros(64, np.uint32))
    body = f"""
        setp.lt.u32 %p0, %thread, 32; @%p0 bra consumer;
        st.shared.b32 [shared], 5; bar.arrive 3, 64; exit;
        consumer: bar.sync 3, 64; ld.shared.b32 %r0, [shared]; {STORE_R0}
    """
    run(body, result, threads=64, shared=4)
    assert result.tolist() == [5] * 32 + [0] * 32


@pytest.mark.parametrize("first", ["lt", "ge"])
def test_a_second_arrival_must_know_that_the_first_is_over(first):
    def body(own, other):
        return f"""
            setp.{first}.u32 %p0, %thread, 32; @%p0 bra waiter;
            bar.arrive 3, 64; {own} bar.arrive 3, 64; exit;
            waiter: {other} bar.sync 3, 64;
        """

    assert run(body("bar.sync 4, 64;", "bar.sync 3, 64; bar.arrive 4, 64;"), threads=64) == ""
    with pytest.raises(ExecutionError, match="arrives at barrier 3 again"):
        run(body("bar.sync 4, 64;", "bar.arrive 4, 64; bar.sync 3, 64;"), threads=64)


def test_warps_at_different_barriers_are_reported():
    body = "setp.lt.u32 %p0, %thread, 32; @%p0 bra other; bar.sync 0; exit; other: bar.sync 0;"
    with pytest.raises(ExecutionError, match="others are waiting at a different one"):
        run(body, threads=64)


def test_register_budget_must_come_from_other_warps():
    def body(increase):
        return f"""setp.lt.u32 %p0, %thread, 128;
                   @%p0 setmaxnreg.dec.sync.aligned.u32 40; @!%p0 setmaxnreg.inc.sync.aligned.u32 {increase};"""

    assert run(body(232), threads=384) == ""
    with pytest.raises(ExecutionError, match="(?s)deadlock.*setmaxnreg.inc"):
        run(body(240), threads=384)
