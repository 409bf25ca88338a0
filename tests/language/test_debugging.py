"""`print`, `breakpoint`, the search for NaNs, and advice on misspelt names."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
from language.kernels import kernel

import tilec
import tilec.language as tl
from tilec.errors import CompilationError


@pytest.fixture(autouse=True)
def on_cpu():
    with tilec.using_device("cpu"):
        yield


def test_print_shows_arrays_in_the_order_of_programs(capsys):
    body = """
        v = tl.arange(0, 3) + tl.program_id(0)
        print("v is", v, (v > 0, 1.5), sep="|")
        print(f"{v} {v / 2:.1f} {tl.program_id(0):02} {N} 'quoted'")
    """
    kernel("N: tl.constexpr", body)[(2,)](7)
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "v is|[0 1 2]|(array([False,  True,  True]), 1.5)"
    assert lines[1::2] == ["[0 1 2] [0.0 0.5 1.0] 00 7 'quoted'", "[1 2 3] [0.5 1.0 1.5] 01 7 'quoted'"]


def test_a_gpu_prints_the_values_of_an_fstring_without_padding(capsys):
    with tilec.using_device("sim"):
        kernel("", 'print(f"v={tl.arange(5, 8)}")')[(1,)]()
    assert sorted(line.split()[-1] for line in capsys.readouterr().out.splitlines()) == ["5", "6", "7"]


def test_breakpoint_stops_at_its_line_with_the_kernels_values(monkeypatch):
    stops = []

    def hook():
        frame = sys._getframe(1)
        stops.append((frame.f_lineno, frame.f_locals["v"].tolist(), frame.f_locals["program_id"](0)))

    monkeypatch.setattr(sys, "breakpointhook", hook)
    kernel("", "v = tl.arange(0, 2) * tl.program_id(0)\nif tl.program_id(0) > 0:\n    breakpoint()")[(3,)]()
    assert stops == [(5, [0, 1], 1), (5, [0, 2], 2)]


def test_pdb(tmp_path):
    path = tmp_path / "stop.py"
    path.write_text(
        "import tilec, tilec.language as tl\n"
        "@tilec.jit\ndef k():\n    v = tl.arange(0, 3)\n    breakpoint()\nk[(1,)]()\n"
    )
    typed = "p v.sum() + 40 + tl.program_id(0)\nc\n"
    shown = subprocess.run([sys.executable, path], input=typed, text=True, capture_output=True, check=True).stdout
    assert "stop.py(5)k()\n-> breakpoint()" in shown
    assert "43" in shown.partition("(Pdb)")[2]


def test_breakpoint_is_an_error_on_a_gpu():
    with tilec.using_device("sim"), pytest.raises(CompilationError, match="TILEC_DEVICE=cpu"):
        kernel("", "breakpoint()")[(1,)]()


NANS = """
    x = tl.load(x_ptr + tl.arange(0, 6))
    harmless = tl.where(x > 0, tl.log(x), 0.0)
    root = tl.sqrt(x + 1)
    tl.store(x_ptr, tl.sum(tl.exp(root) + harmless))
"""


@pytest.mark.parametrize(("value", "expected"), [(-1, []), (-2, [(5, (4,))]), (np.nan, [(3, (4,))])])
def test_a_stored_nan_is_traced_to_where_it_was_made(value, expected):
    with tilec.check(nan=True, raises=False) as report:
        kernel("x_ptr", NANS)[(1,)](np.array([1, 1, 1, 1, value, 1], "float32"))
    assert [(finding.place.line, tuple(finding.lane)) for finding in report.findings] == expected


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("offests + 1", "did you mean 'offsets'"),
        ("tl.laod(offsets)", "did you mean 'load'"),
        ("offsets.reshpe(2, 2)", "did you mean 'reshape'"),
        ("tl.sum(offsets, keepdims=True)", "did you mean 'keep_dims'"),
        ("libdevice.tanhh(offsets)", "did you mean 'tanh'"),
        ("tl.tanh(offsets)", "use libdevice.tanh"),
        ("tl.math.tanh(offsets)", "use libdevice.tanh"),
    ],
)
def test_misspelt_names_get_advice(line, advice):
    with pytest.raises(CompilationError, match=advice):
        kernel("", f"offsets = tl.arange(0, 4)\n{line}")[(1,)]()


def test_a_misspelt_launch_option_gets_advice():
    with pytest.raises(Exception, match="did you mean 'num_warps'"):
        kernel("", "pass")[(1,)](num_wraps=4)


def test_methods_have_the_signatures_of_their_functions():
    methods = [name for name in vars(tl.tensor) if not name.startswith("_")]
    assert "sum" in methods
    for name in methods:
        own = list(inspect.signature(getattr(tl.tensor, name)).parameters)
        of_function = inspect.signature(getattr(tl, "cast" if name == "to" else name)).parameters
        assert own[1:] == [each for each in of_function if not each.startswith("_")][1:]


def test_libdevice_functions_name_their_operands(device):
    assert list(inspect.signature(tl.extra.libdevice.pow).parameters) == ["arg0", "arg1"]
    out = device.empty(1)
    kernel("out", "tl.store(out, tl.extra.libdevice.fma(2.0, arg2=1.0, arg1=3.0))")[(1,)](out)
    assert out[0] == 7
