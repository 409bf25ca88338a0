"""triton.testing."""

import numpy as np
import pytest
from triton import testing


def test_do_bench_summarises_as_asked(monkeypatch):
    now = [0.0]
    durations = iter([100, 1, 2, 3, 4] * 4)

    def work():
        now[0] += next(durations) / 1e3

    monkeypatch.setattr("time.perf_counter", lambda: now[0])
    assert testing.do_bench(work, rep=9.5, return_mode="all") == pytest.approx([1, 2, 3, 4])
    assert testing.do_bench(work, rep=9.5) == pytest.approx(2.5)
    assert testing.do_bench(work, rep=9.5, quantiles=[0.5, 0, 1]) == pytest.approx([2.5, 1, 4])
    assert testing.do_bench_cudagraph(work, rep=9.5, return_mode="max") == pytest.approx(4)
    with pytest.raises(ValueError, match="return_mode must be one of"):
        testing.do_bench(work, return_mode="mode")


def test_report_prints_its_table_and_saves_its_plot(tmp_path, capsys, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.setenv("MPLBACKEND", "agg")

    @testing.perf_report(testing.Benchmark(["m", "n"], [2, (3, 4)], "k", [1, 10], ["one", "ten"], "area", {"c": 0.5}))
    def area(m, n, k, c):
        return (m * n * k + c, 0, 200) if k == 10 else m * n + c

    area.run(print_data=True, save_path=tmp_path / "out", save_precision=1)
    assert capsys.readouterr().out == "area:\nm  n   one    ten\n2  2   4.5   40.5\n3  4  12.5  120.5\n"
    assert (tmp_path / "out" / "area.csv").read_text() == "m,n,one,ten\n2,2,4.5,40.5\n3,4,12.5,120.5\n"
    assert (tmp_path / "out" / "area.png").read_bytes().startswith(b"\x89PNG")


def test_peak_rates_are_an_h100s_on_the_cpu():
    assert testing.get_dram_gbps() == pytest.approx(3352, abs=1)
    assert testing.get_max_tensorcore_tflops(np.dtype("float16"), 1e6) == pytest.approx(132 * 4 * 512 / 1e3)


def test_profiler_totals_launches_and_scopes_while_it_is_active(tmp_path):
    import triton
    from triton import profiler
    from triton.profiler import viewer

    @triton.jit(launch_metadata=lambda grid, kernel, args: {"name": f"work {args['n']}", "flops16": args["n"]})
    def work(n):
        pass

    profiler.start(str(tmp_path / "run"), hook="triton")
    with profiler.scope("outer", {"bytes": 8}):
        work[(1,)](5)
        work[(1,)](5)
    profiler.deactivate()
    work[(1,)](6)
    profiler.finalize()
    table, _ = viewer.parse(["count", "time/s", "flop16/s", "bytes"], tmp_path / "run.hatchet")
    assert set(table) == {"outer", "outer/work 5"} and table["outer"][3] == 8
    count, seconds, rate, _ = table["outer/work 5"]
    assert (count, seconds * rate) == pytest.approx((2, 10)) and seconds < table["outer"][1]


def test_assert_close():
    testing.assert_close(np.ones(3), np.ones(3) + 0.005)
    with pytest.raises(AssertionError):
        testing.assert_close(np.ones(3), np.ones(3) + 0.005, atol=lambda dtype: 1e-3)
