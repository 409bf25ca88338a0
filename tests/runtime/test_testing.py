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


def test_assert_close():
    testing.assert_close(np.ones(3), np.ones(3) + 0.005)
    with pytest.raises(AssertionError):
        testing.assert_close(np.ones(3), np.ones(3) + 0.005, atol=lambda dtype: 1e-3)
