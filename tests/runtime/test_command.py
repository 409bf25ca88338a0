"""`tilec run`, the `triton` alias, and what importing tilec costs."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
from runtime.harness import FILL_KERNEL, TESTS, environment, run, write_script

import tilec

PACKAGE = os.path.dirname(tilec.__path__[0])


def tilec_run(*words, **options):
    """The alias is off the path, so it is the command that installs it."""
    return run(sys.executable, "-m", "tilec", "run", *words, **{"PYTHONPATH": PACKAGE, **options})


def test_script_runs_as_under_python(tmp_path):
    write_script(tmp_path, "VALUE = 3", name="neighbour.py")
    script = write_script(
        tmp_path,
        """
        import atexit, sys, neighbour, triton
        atexit.register(lambda: print(sys.modules["__main__"].neighbour.VALUE))
        print(__name__, __file__, sys.argv[1:], triton.get_device(), triton.__version__)
        sys.exit(5)
        """,
    )
    done = tilec_run("--device", "sim", script, "--device", "cpu", "-m", "--", "-h", check=False)
    assert done.stdout == f"__main__ {script} ['--device', 'cpu', '-m', '--', '-h'] sim 3.9.0\n3\n"
    assert done.returncode == 5


def test_module_and_command_run_as_under_python(tmp_path):
    write_script(tmp_path, FILL_KERNEL, "import sys; print(run_fill().metadata.target.arch, sys.argv[1:])")
    assert tilec_run("--arch", "sm_80", "-m", "script", "--arch", "x", cwd=tmp_path).stdout == "80 ['--arch', 'x']\n"
    assert tilec_run("-c", FILL_KERNEL + "print(run_fill().name)").stdout == "fill\n"


def test_traceback_starts_in_the_users_script(tmp_path):
    done = tilec_run(write_script(tmp_path, FILL_KERNEL, "run_fill(0)"), check=False)
    assert done.returncode == 1 and "script.py" in done.stderr.splitlines()[1]
    assert "script.py:8:" in done.stderr and "cli.py" not in done.stderr


@pytest.mark.parametrize(
    "words, message",
    [
        ([], "run needs a script"),
        (["missing.py"], "cannot open missing.py"),
        (["--arch", "sm_70", "-c", "1"], "unknown architecture 'sm_70'"),
        (["--device", "tpu", "-c", "1"], "invalid choice: 'tpu'"),
    ],
)
def test_bad_command_line(words, message):
    done = tilec_run(*words, check=False)
    assert done.returncode == 2 and message in done.stderr


def test_child_processes_get_tilec_and_its_device(tmp_path):
    script = write_script(
        tmp_path,
        FILL_KERNEL,
        """
        import multiprocessing, subprocess, sys

        def report(_=None):
            return run_fill()._executable.device

        if __name__ == "__main__":
            print(report(), flush=True)
            if len(sys.argv) == 1:
                subprocess.run([sys.executable, __file__, "child"], check=True)
                for method in ("spawn", "fork"):
                    with multiprocessing.get_context(method).Pool(1) as pool:
                        print(*pool.map(report, [0]), flush=True)
        """,
    )
    assert tilec_run("--device", "sim", script).stdout.split() == ["sim"] * 4


def test_alias_shares_tilecs_modules_and_invents_none():
    import importlib.metadata

    import triton
    import triton.language.extra.libdevice
    import triton.runtime.driver
    from triton.runtime.driver import driver
    from triton.runtime.jit import JITFunction

    assert JITFunction is tilec.JITFunction is triton.JITFunction
    assert triton.language.extra.libdevice is tilec.language.extra.libdevice
    assert tilec.language.__spec__.name == "tilec.language"
    assert driver.active is triton.runtime.driver.active and driver.active.get_current_target().backend == "cuda"
    assert importlib.metadata.version("triton") == triton.__version__ == "3.9.0" != tilec.__version__
    for name, missing in [("flagtune", "flagtune"), ("nope.tle", "nope"), ("tools.no", "tools.no")]:
        with pytest.raises(ModuleNotFoundError) as caught:
            importlib.import_module(f"triton.{name}")
        assert caught.value.name == f"triton.{missing}"
    assert not hasattr(triton, "cli") and not hasattr(tilec, "flagtune")


def test_importing_is_light_and_leaves_a_real_triton_alone():
    code = """
import sys
before = set(sys.modules)
import tilec, tilec.language
print(*{"torch", "numpy", "triton", "inspect", "dataclasses", "ast", "json", "ctypes"} & (set(sys.modules) - before))
"""
    assert run(sys.executable, "-c", code, PYTHONPATH=PACKAGE).stdout == "\n"


@pytest.mark.parametrize("where", ["cpu", "sim"])
def test_ctrl_c_stops_an_endless_launch(tmp_path, where):
    script = write_script(
        tmp_path,
        FILL_KERNEL,
        """
        import signal

        @triton.jit
        def count(out, n):
            total = 0.0
            for i in range(n):
                total = tl.sin(total) + i
            tl.store(out, total)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        count[(1,)](np.zeros(1), 0)
        print(flush=True)
        count[(4,)](np.zeros(1), 2**62)
        """,
    )
    command = [sys.executable, "-m", "tilec", "run", "--device", where, script]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            time.sleep(0.3)
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()


def test_demo():
    assert "the result matches NumPy's" in tilec_run(TESTS.parent / "examples" / "demo.py").stdout


def test_small_workloads_are_correct_in_the_simulator():
    pytest.importorskip("torch")
    script = TESTS.parent / "benchmarks" / "workloads" / "measure.py"
    rows = json.loads(tilec_run("--device", "sim", script, "--small").stdout)
    del rows["start_up"]
    assert [row.get("correct", row) for row in rows.values()] == [True] * 14
