"""A clean verdict covers every launch, and names whatever it does not cover."""

import signal
import textwrap

import numpy as np
import pytest
from check.test_reports import KERNEL, check, run

import tilec
import tilec.language as tl

LATE = {
    "thread": "import threading; threading.Timer(0.2, launch, [5]).start()",
    "atexit": "import atexit; atexit.register(launch, 5)",
    "os._exit": "import os; launch(5); os._exit(0)",
    "exec": "import os; launch(5); os.execlp('true', 'true')",
    "orphan": "import os, time\nif os.fork() == 0:\n    time.sleep(0.3); launch(5)",
    "nested": "import tilec\nwith tilec.check(raises=False):\n    launch(5)",
}


def kinds(report):
    return [finding.kind for finding in report.findings]


@pytest.mark.parametrize("way", LATE)
def test_a_late_or_hidden_launch_is_reported(tmp_path, way):
    done, report = check(tmp_path, LATE[way])
    assert (done.returncode, report["launches"], len(report["findings"])) == (1, 1, 1), done.stderr


@pytest.mark.parametrize("whom", ["getpid", "getppid"])
def test_a_signal_ends_the_program_and_not_the_report(tmp_path, whom):
    done, report = check(tmp_path, f"import os, time; launch(5); os.kill(os.{whom}(), 15); time.sleep(30)")
    assert (done.returncode, len(report["findings"])) == (128 + signal.SIGTERM, 1)


def test_a_run_with_no_launch_fails(tmp_path):
    done, _ = check(tmp_path, "")
    assert done.returncode == 1 and "no kernel was launched" in done.stderr


@pytest.mark.parametrize(
    "tests, expected",
    [
        ("launch(5)\ndef test_fine():\n    launch(4)", "out-of-bounds"),
        ("def test_idle():\n    pass", "no kernel was launched"),
        (
            "import multiprocessing as m\ndef test_child():\n"
            "    child = m.get_context('fork').Process(target=launch, args=[5]); child.start(); child.join()",
            "1 failed",
        ),
    ],
)
def test_pytest_covers_collection_and_children(tmp_path, monkeypatch, tests, expected):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (tmp_path / "test_fill.py").write_text(KERNEL + tests)
    done = run(tmp_path, "pytest", "-p", "tilec.check.pytest_plugin", "--tilec-check")
    assert done.returncode == 1 and expected in done.stdout, done.stdout


@pytest.mark.parametrize("comment", ["ignore(race)", "ignore race", "ignore[race", "ignore[]", "ignore[rase]"])
def test_a_malformed_comment_is_a_finding_and_hides_nothing(tmp_path, comment):
    _, report = check(tmp_path, f"fill[(5,)](np.zeros(4, 'int32'))  # tilec: {comment}")
    assert [finding["kind"] for finding in report["findings"]] == ["bad-ignore", "out-of-bounds"]


@tilec.jit
def hand_over(data, flag, out, ORDER: tl.constexpr):
    if tl.program_id(0) == 0:
        tl.store(data, 5)
        tl.atomic_xchg(flag, 1, sem=ORDER)
    else:
        seen = tl.inline_asm_elementwise("ld.acquire.gpu.global.b32 $0, [$1];", "=r,l", [flag], tl.int32, False, 1)
        tl.store(out, tl.load(data) * seen)


@pytest.mark.parametrize("order, expected", [("release", []), ("relaxed", ["race"])])
def test_an_inline_acquire_orders_only_what_was_released(order, expected):
    with tilec.check(raises=False) as report:
        hand_over[(2,)](*(np.zeros(1, "int32") for _ in range(3)), order)
    assert kinds(report) == expected and "not checked: races" in str(report)
    assert report.to_json()["unchecked"] == report.unchecked


def test_a_symbolic_report_names_what_it_leaves_out():
    with tilec.check(symbolic=True) as report:
        hand_over[(2,)](*(np.zeros(1, "int32") for _ in range(3)), "release")
    assert "races" in report.unchecked[0] and "inline PTX" in report.unchecked[1]


@tilec.jit
def scale(out, x, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n, 0) * 2, i < n)


@pytest.mark.parametrize(
    "blocks, in_place, options, expected",
    [
        ((16, 32), False, {}, []),
        ((16, 8), False, {}, ["config-mismatch"]),
        ((16, 32), True, {}, ["tuned-in-place"]),
        ((16, 32), True, {"restore_value": ["out"]}, []),
    ],
)
def test_tuning_that_would_change_a_result(blocks, in_place, options, expected):
    x = np.arange(16, dtype="float32")
    out = x if in_place else np.zeros_like(x)
    kernel = tilec.autotune([tilec.Config({"BLOCK": block}) for block in blocks], key=["n"], **options)(scale)
    with tilec.check(raises=False) as report:
        kernel[(1,)](out, x, 16)
    assert kinds(report) == expected and out.tolist() == list(range(0, 32, 2))


def test_configs_may_differ_by_rounding():
    @tilec.autotune([tilec.Config({"BLOCK": block}) for block in (8, 64)], key=[], reset_to_zero=["out"])
    @tilec.jit
    def total(out, x, BLOCK: tl.constexpr):
        tl.atomic_add(out, tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))))

    with tilec.check():
        total[lambda meta: (512 // meta["BLOCK"],)](np.zeros(1, "float32"), np.random.rand(512).astype("float32"))


@tilec.jit
def maybe_biased(x, flag, IN_LOOP: tl.constexpr, READS: tl.constexpr):
    bias = None
    if IN_LOOP:
        for _ in range(flag):
            if flag > 0:
                bias = tl.load(x)
    elif flag > 0:
        bias = tl.load(x)
        tl.store(x + 1, bias)
    if READS and bias is not None:
        tl.store(x + 1, bias)


@pytest.mark.parametrize("in_loop", [False, True])
@pytest.mark.parametrize("reads", [False, True])
def test_a_value_that_a_branch_drops_is_reported_where_it_is_missed(in_loop, reads):
    with tilec.check(raises=False) as report:
        maybe_biased[(1,)](np.ones(2, "float32"), 2, in_loop, reads)
    assert kinds(report) == ["dropped-value"] * reads


def test_a_kernel_must_fit_the_architecture():
    @tilec.jit
    def product(a, k, SIDE: tl.constexpr):
        tile = a + tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)
        total = tl.zeros((SIDE, SIDE), tl.float32)
        for i in range(k):
            total = tl.dot(tl.load(tile + i * 16), tl.load(tile + i * 32), total)
        tl.store(tile, total)

    a = np.zeros(129 * 128, "float16")
    with tilec.check():
        product[(1,)](a, 2, 128, num_stages=3)
    with tilec.using_device("cpu", "sm_86"), tilec.check(), pytest.raises(tilec.OutOfResources, match="SIDE=128"):
        product[(1,)](a, 2, 128, num_stages=3)


UNWRITTEN = [
    "torch.empty(16).cuda()",
    "torch.empty(16, device='cuda').half().float().clone()",
    "torch.empty(16).to('cuda', torch.int8)",
    "torch.empty(1 << 26).cuda()",
    "torch.empty(0, device='cuda').resize_(16)",
    "torch.ones(4, device='cuda').resize_(16)[8:]",
    "torch.Tensor(16).cuda()",
    "torch.ones(1, device='cuda').new(16)",
]
WRITTEN = [
    "torch.empty(16).fill_(1).cuda().half()",
    "torch.ones(4, device='cuda').resize_(16)",
    "torch.Tensor([1]).cuda()",
]
REFUSED = ["copy[(1,)](gpu, cpu)", "gpu + cpu", "torch.cat([gpu, cpu])", "cpu[gpu.long()]", "np.asarray(gpu)"]
REFUSED += ["torch.nn.Linear(4, 2)(gpu)", "torch.ones(2, device='cuda:1')", "gpu.to(3)", "copy[(1,)](np.ones(4), gpu)"]
ACCEPTED = [
    "gpu + cpu[0]",
    "gpu[cpu.long()]",
    "gpu.copy_(cpu)",
    "copy[(1,)](cpu.pin_memory(), gpu)",
    "copy[(1,)](cpu, cpu)",
]


def test_the_emulated_gpu_follows_unwritten_memory_and_refuses_what_a_gpu_does(tmp_path):
    pytest.importorskip("torch")
    script = f"""
        import numpy as np, pytest, torch, tilec, triton, triton.language as tl

        @triton.jit
        def copy(x, y):
            tl.store(y, tl.load(x))

        if torch.cuda.is_available() and "emulated" in torch.cuda.get_device_name():
            gpu, cpu = torch.ones(4, device="cuda"), torch.ones(4)
            for text in {UNWRITTEN + WRITTEN}:
                with tilec.check(raises=False) as report:
                    copy[(1,)](eval(text), gpu.clone())
                assert [each.kind for each in report.findings] == ["uninitialized"] * (text in {UNWRITTEN}), text
            for text in {REFUSED}:
                with pytest.raises((RuntimeError, TypeError)):
                    print("accepted:", text, eval(text))
            for text in {ACCEPTED}:
                eval(text)
            with tilec.check(raises=False) as report:
                copy[(1,)](gpu, cpu)
            assert report.findings[0].kind == "wrong-device"
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    done = run(tmp_path, "tilec", "run", "--device", "cpu", "script.py")
    assert done.returncode == 0, done.stdout + done.stderr
