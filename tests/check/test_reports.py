"""The command, the context manager, the pytest option, and what they write."""

import json
import subprocess
import sys

import numpy as np
import pytest

import tilec
import tilec.language as tl

KERNEL = """\
import sys
import numpy as np
import triton
import triton.language as tl

@triton.jit
def put(x, i):
    tl.store(x + i, 1)

@triton.jit
def fill(x):
    put(x, tl.program_id(0))

def launch(programs):
    fill[(programs,)](np.zeros(4, "int32"))

"""


def run(folder, *words):
    return subprocess.run([sys.executable, "-m", *words], cwd=folder, capture_output=True, text=True)


def check(folder, code, *flags):
    (folder / "my script.py").write_text(KERNEL + code)
    done = run(folder, "tilec", "check", "--json", "report.json", *flags, "my script.py")
    return done, json.loads((folder / "report.json").read_text())


def test_text_json_and_sarif_tell_the_same(tmp_path):
    done, report = check(tmp_path, "launch(6); launch(7)", "--sarif", "report.sarif")
    assert (done.returncode, report["version"], report["launches"]) == (1, 1, 2)
    [finding] = report["findings"]
    wanted = {"kind": "out-of-bounds", "line": 8, "column": 5, "kernel": "fill", "program_id": [4, 0, 0], "count": 5}
    assert {key: finding[key] for key in wanted} == wanted
    assert ([call["line"] for call in finding["calls"]], finding["launch"]["line"]) == ([12], 15)
    for text in ("my script.py:8:5: error: out-of-bounds", "tl.store(x + i, 1)", "called from fill", "shape (4,)"):
        assert text in done.stderr

    [sarif] = json.loads((tmp_path / "report.sarif").read_text())["runs"]
    [result] = sarif["results"]
    assert sarif["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "out-of-bounds"
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20script.py"},
        "region": {"startLine": 8, "startColumn": 5},
    }


@pytest.mark.parametrize(
    "code, status, findings",
    [
        ("launch(4)", 0, 0),
        ("launch(4); sys.exit(3)", 3, 0),
        ("launch(5); sys.exit(0)", 1, 1),
        ("launch(5); import os; os.chdir('..'); raise KeyError", 1, 1),
    ],
)
def test_the_report_is_written_however_the_script_ends(tmp_path, code, status, findings):
    done, report = check(tmp_path, code)
    assert (done.returncode, len(report["findings"])) == (status, findings)


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_child_processes_are_checked(tmp_path, method):
    code = f"""
if __name__ == "__main__":
    import multiprocessing
    launch(4)
    child = multiprocessing.get_context("{method}").Process(target=launch, args=(5,))
    child.start()
    child.join()
"""
    done, report = check(tmp_path, code)
    assert (done.returncode, report["launches"], len(report["findings"])) == (1, 2, 1)


def test_a_forked_child_that_exits_leaves_the_report_to_its_parent(tmp_path):
    done, report = check(tmp_path, "import os\nif os.fork() == 0:\n    sys.exit(launch(5))\nos.wait()\nlaunch(4)")
    assert (done.returncode, report["launches"], done.stderr.count("tilec check:")) == (1, 2, 1)


def test_symbolic_lists_every_access(tmp_path):
    done, report = check(tmp_path, "launch(4)", "--symbolic")
    assert done.returncode == 0
    assert [(each["operation"], each["line"], each["verdict"]) for each in report["accesses"]] == [
        ("store", 8, "proven")
    ]


def test_suppression_by_kind(tmp_path):
    done, report = check(tmp_path, "launch(5)", "--suppress", "race,out-of-bounds")
    assert (done.returncode, report["findings"], report["suppressed"]) == (0, [], 1)


@pytest.mark.parametrize(
    "flags, complaint", [(["--suppress", "races"], "'races'"), (["--json", "no/r.json"], "no/r.json")]
)
def test_bad_options_are_refused_before_the_script_runs(tmp_path, flags, complaint):
    done = run(tmp_path, "tilec", "check", *flags, "-c", "print('ran')")
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_suppression_by_comment():
    @tilec.jit
    def stray(x):
        tl.store(x + 1, 1)  # tilec: ignore
        tl.store(
            x + 2,
            1,
        )  # tilec: ignore[race, out-of-bounds]
        tl.store(x + 3, 1)  # tilec: ignore[race]

    with pytest.raises(tilec.check.CheckError, match=r"x \+ 3") as caught, tilec.check():
        stray[(1,)](np.zeros(1, "int32"))
    assert (len(caught.value.report.findings), caught.value.report.suppressed) == (1, 2)


def test_a_descriptor_that_the_host_refuses_is_a_finding(tmp_path):
    code = "from triton.tools.tensor_descriptor import TensorDescriptor\n"
    done, report = check(tmp_path, code + "TensorDescriptor(np.zeros((8, 5), 'float32'), [8, 5], [5, 1], [8, 8])")
    assert done.returncode == 1
    assert [(finding["kind"], finding["line"]) for finding in report["findings"]] == [("bad-descriptor", 18)]


def test_every_config_is_checked_and_one_leaves_its_effects():
    @tilec.autotune([tilec.Config({"BLOCK": block}) for block in (4, 16, 8)], key=[])
    @tilec.jit
    def bump(x, BLOCK: tl.constexpr):
        tl.atomic_add(x + tl.arange(0, BLOCK) // 2, 1)

    x = np.zeros(4, "int32")
    with tilec.check(raises=False) as report:
        bump[(3,)](x)
    assert {finding.kind for finding in report.findings} == {"out-of-bounds", "tuned-in-place", "config-mismatch"}
    assert x.tolist() == [6, 6, 0, 0]


def test_the_pytest_option_fails_the_test_that_launched(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    tests = "def test_good():\n    launch(4)\n\ndef test_bad():\n    launch(5)\n\ndef test_later():\n    launch(4)\n"
    (tmp_path / "test_fill.py").write_text(KERNEL + tests)
    done = run(tmp_path, "pytest", "-p", "tilec.check.pytest_plugin", "--tilec-check")
    for text in ("FAILED test_fill.py::test_bad", "out-of-bounds", "1 failed, 2 passed"):
        assert text in done.stdout


def test_cuda_tensors_are_copied_over_and_back():
    if not tilec._core.cuda.gpu_present():
        pytest.skip("needs a GPU")
    torch = pytest.importorskip("torch")

    @tilec.jit
    def double(x, out):
        i = tl.arange(0, 8)
        tl.store(out + i, 2 * tl.load(x + i))

    with tilec.using_device("cuda"), tilec.check(raises=False) as report:
        out = torch.zeros(12, device="cuda")
        double[(1,)](torch.ones(8, device="cuda"), out[4:])
        assert (out.tolist(), report.findings) == ([0] * 4 + [2] * 8, [])
        double[(1,)](torch.empty(8, device="cuda"), out)
    assert [finding.origin for finding in report.findings] == ["empty-memory"]
