"""TILEC_DISABLE and TILEC_PRINT_PASSES, with which a user looks for a miscompile."""

import re
from pathlib import Path

import numpy as np
import pytest
from gpu.selftest_cases import ptx_of

from tilec.errors import LaunchError
from tilec.selftest import cases

HEADER = Path(__file__).parents[2] / "src/gpu/optimisations.h"
NAMES = re.findall(r'X\(\w+, "([a-z-]+)"\)', HEADER.read_text())
MATMUL = cases.matmul("float16", "rc", (200, 128, 208), (128, 128, 64), 4, 3)


@pytest.mark.devices("sim", "cuda")
@pytest.mark.parametrize("name", [*NAMES, "all"])
def test_results_are_the_same_without_an_optimisation(name, device, monkeypatch):
    monkeypatch.setenv("TILEC_DISABLE", name)
    a, b = (each.bits.astype("float32") for each in MATMUL.inputs)
    assert np.array_equal(MATMUL.afresh().result(), a.reshape(200, -1) @ b.reshape(128, -1).T)


@pytest.mark.parametrize(
    ("name", "instruction"),
    [("wgmma", "wgmma"), ("copy-engine", "cp.async.bulk"), ("copy-engine, async-loads", "cp.async"), ("all", "wgmma")],
)
def test_an_optimisation_that_is_off_leaves_no_trace(name, instruction, monkeypatch):
    assert instruction in ptx_of(MATMUL)
    monkeypatch.setenv("TILEC_DISABLE", name)
    assert instruction not in ptx_of(MATMUL)


def test_the_manual_lists_every_name():
    manual = (HEADER.parents[2] / "docs/runtime.md").read_text()
    assert len(NAMES) > 10 and [name for name in NAMES if f"`{name}`" not in manual] == []


def test_a_misspelt_name_is_refused_with_the_list(monkeypatch):
    monkeypatch.setenv("TILEC_DISABLE", "wgmmma")
    with pytest.raises(LaunchError, match=r"wgmmma.*copy-engine"):
        ptx_of(MATMUL)


def test_the_ir_is_printed_after_each_pass_even_if_the_kernel_is_cached(monkeypatch, capfd):
    ptx_of(MATMUL)
    monkeypatch.setenv("TILEC_PRINT_PASSES", "1")
    ptx_of(MATMUL)
    printed = capfd.readouterr().err
    assert printed.index("carry-offsets") < printed.index("hoist-invariants") < printed.rindex(" = dot ")
