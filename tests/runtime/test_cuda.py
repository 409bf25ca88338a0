"""The GPU launch path, against a mock driver."""

import json
import multiprocessing
import signal
import sys
import tempfile
import threading
import types
from pathlib import Path

import numpy as np
import pytest
import triton
import triton.language as tl
from runtime.harness import MOCK_DRIVER, mock_state, on_mock_gpu
from triton.runtime import driver
from triton.tools.tensor_descriptor import TensorDescriptor

import tilec
from tilec.errors import LaunchError


@triton.jit
def fill(out, value, BLOCK: tl.constexpr = 16):
    tl.store(out + tl.arange(0, BLOCK), value)


def check_fill(**options):
    out = tilec.to_device(np.zeros(16, "int32"))
    kernel = fill[(1,)](out, 7, **options)
    assert tilec.to_host(out).tolist() == [7] * 16
    return kernel


@on_mock_gpu()
def test_gpu_is_the_default_and_a_kernel_is_built_once():
    assert tilec.get_device() == "cuda"
    kernel, state = check_fill(), mock_state()
    assert check_fill() is kernel
    assert (state.links, state.loads, state.launches) == (1, 1, 2)
    assert (kernel.n_regs, kernel.n_spills, kernel.build.registers, kernel.build.spill_bytes) == (40, 2, 40, 8)
    check_fill(launch_cooperative_grid=True)
    assert (state.links, state.cooperative_launches) == (2, 1)


@on_mock_gpu(TRITON_INTERPRET="1")
def test_cpu_executor_copies_gpu_arrays_over_and_back():
    out = tilec.DeviceArray(np.zeros(16, "int32"))
    fill[(1,)](out, 7)
    assert (tilec.get_device(), mock_state().launches) == ("cpu", 0) and out.numpy().tolist() == [7] * 16


def check_refusal(message, default_device):
    assert tilec.get_device() == default_device
    tilec.set_device("cuda")
    with pytest.raises(LaunchError, match=message):
        fill[(1,)](np.zeros(16, "int32"), 7)


@on_mock_gpu(TILEC_LIBCUDA="/nonexistent/libcuda.so.1")
def test_no_driver():
    check_refusal("no NVIDIA driver is installed", "cpu")


@on_mock_gpu(MOCK_CUDA_GPUS="")
def test_no_gpu():
    check_refusal("the NVIDIA driver sees no GPU", "cpu")


@on_mock_gpu(MOCK_CUDA_VERSION="11080")
def test_old_driver_is_reported_rather_than_passed_over():
    check_refusal(r"driver is too old: it supports CUDA 11\.8, and tilec needs 12\.0", "cuda")


@on_mock_gpu(MOCK_CUDA_INIT="803")
def test_broken_driver_is_reported_rather_than_passed_over():
    check_refusal("driver failed to start: mock status 803", "cuda")


@on_mock_gpu(MOCK_CUDA_GPUS="75")
def test_old_gpu():
    check_refusal("Mock GPU 75 is sm_75, and tilec needs sm_80 or later", "cuda")


@on_mock_gpu()
def test_cpu_array_in_a_gpu_launch():
    check_refusal("argument `out` is a NumPy array in CPU memory, and this launch is on GPU 0", "cuda")


@on_mock_gpu(MOCK_CUDA_GPUS="90,80,90")
def test_each_gpu_gets_its_own_code_and_module():
    state, targets, first = mock_state(), [], tilec.to_device(np.zeros(16, "int32"))
    for ordinal in (0, 1, 2, 0):
        driver.active.set_current_device(ordinal)
        targets.append(check_fill().metadata.target.arch)
        assert state.last_device == driver.active.get_current_device() == ordinal
    assert (targets, state.links, state.loads) == ([90, 80, 90, 90], 2, 3)
    driver.active.set_current_device(1)
    with pytest.raises(LaunchError, match="this launch is on GPU 1"):
        fill[(1,)](first, 7)
    assert driver.active.utils.get_device_properties(1)["max_shared_mem"] == 163 * 1024


@on_mock_gpu(MOCK_CUDA_GPUS="90")
def test_older_architecture_runs_on_a_newer_gpu_but_not_the_reverse():
    tilec.set_device("cuda", "sm_80")
    assert ".target sm_80" in check_fill().asm["ptx"]
    tilec.set_device("cuda", "sm_100")
    with pytest.raises(LaunchError, match="code for sm_100 cannot run on Mock GPU 90"):
        check_fill()


@on_mock_gpu()
def test_thread_with_no_context_gets_the_primary_one():
    out = tilec.to_device(np.zeros(16, "int32"))
    thread = threading.Thread(target=lambda: fill[(1,)](out, 7))
    thread.start()
    thread.join()
    assert out.numpy().tolist() == [7] * 16


@on_mock_gpu()
def test_launch_goes_to_pytorchs_stream_once_pytorch_uses_cuda():
    state = mock_state()
    torch_cuda = sys.modules["torch.cuda"] = types.ModuleType("torch.cuda")
    sys.modules["torch"] = types.SimpleNamespace(_C=types.SimpleNamespace(_cuda_getCurrentRawStream=lambda _: 0x1234))
    torch_cuda._initialized = False
    kernel = check_fill()
    assert state.last_stream == 0
    torch_cuda._initialized = True
    check_fill()
    assert state.last_stream == 0x1234
    kernel[(1,)](tilec.to_device(np.zeros(16, "int32")), 7, stream=0x5678)
    assert state.last_stream == 0x5678


@on_mock_gpu()
def test_cuda_array_interface_gives_the_pointer_and_the_stream():
    out = tilec.to_device(np.zeros(16, "int32"))
    fill[(1,)](types.SimpleNamespace(__cuda_array_interface__={**out.__cuda_array_interface__, "stream": 77}), 7)
    assert out.numpy().tolist() == [7] * 16 and mock_state().last_stream == 77


@on_mock_gpu()
def test_first_launch_may_happen_during_graph_capture():
    out, state = tilec.to_device(np.zeros(16, "int32")), mock_state()
    state.capturing = 1
    fill[(1,)](out, 7)
    assert state.launches == 1


@on_mock_gpu(TILEC_ASSEMBLER="nvjitlink")
def test_cubin_that_the_driver_refuses_is_assembled_again():
    assert check_fill().asm["cubin"].startswith(b"\x7fELF") and mock_state().loads == 1


@triton.jit
def count_to(out, n):
    for i in range(n):
        tl.atomic_add(out + tl.arange(0, 16), i)


def check_loop():
    out = tilec.to_device(np.zeros(16, "int32"))
    kernel = count_to[(1,)](out, 4)
    assert out.numpy().tolist() == [6] * 16
    return json.loads(Path(kernel.build.folder, "count_to.json").read_text())


@on_mock_gpu(TRITON_PTXAS_PATH="/bin/false")
def test_kernel_with_a_loop_goes_to_the_first_ptxas_that_works():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    metadata = check_loop()
    assert metadata["whole_program"] and metadata["registers"] > 0 and mock_state().links == 0


@on_mock_gpu()
def test_wrong_inline_ptx_is_reported_with_the_assemblers_words():
    @triton.jit
    def wrong(out, n):
        for i in range(n):
            tl.store(out, tl.inline_asm_elementwise("nop.s33 $0, $1;", "=r,r", [i], tl.int32, True, 1))

    with pytest.raises(triton.runtime.errors.PTXASError, match=r"(?s)nop.*the PTX is in"):
        wrong[(1,)](tilec.to_device(np.zeros(1, "int32")), 4)


@on_mock_gpu()
def test_large_shared_memory_is_opted_in_to():
    @triton.jit
    def square(out, x):
        i = tl.arange(0, 128)
        at = i[:, None] * 128 + i[None, :]
        tl.store(out + at, tl.dot(tl.load(x + at), tl.load(out + at)))

    x, out = (tilec.to_device(np.eye(128, dtype="float32") * factor) for factor in (2, 3))
    assert square[(1,)](out, x, num_warps=8).metadata.shared > 48 * 1024
    assert (out.numpy() == np.eye(128) * 6).all()


@on_mock_gpu()
def test_descriptor_becomes_a_tensor_map_or_falls_back():
    @triton.jit
    def product(out, a, b):
        total = tl.zeros((64, 64), tl.float32)
        for k in range(0, 128, 64):
            total = tl.dot(a.load([0, k]), b.load([k, 0]), total)
        i = tl.arange(0, 64)
        tl.store(out + i[:, None] * 64 + i[None, :], total)

    ones, out = tilec.to_device(np.ones((128, 128), "float16")), tilec.to_device(np.zeros((64, 64), "float32"))
    for depth, encoded in [(128, True), (128, False), (0, False), (72, True)]:
        a, b = (TensorDescriptor(ones, shape, [128, 1], [64, 64]) for shape in ([64, depth], [depth, 64]))
        before = mock_state().tensor_maps
        kernel = product[(1,)](out, a, b)
        assert (out.numpy() == depth).all()
        assert (mock_state().tensor_maps > before) == encoded
        assert ("cp.async.bulk" in kernel.asm["ptx"]) == (depth > 0) == ("tma: not used" not in kernel.build.remarks)


@on_mock_gpu()
def test_do_bench_times_by_events():
    out = tilec.to_device(np.zeros(16, "int32"))
    times = triton.testing.do_bench(lambda: fill[(20,)](out, 7), warmup=0.1, rep=0.2, quantiles=[0.5, 0.2])
    assert times == pytest.approx([0.02, 0.02])


@on_mock_gpu(MOCK_CUDA_GPUS="89,90")
def test_questions_about_the_gpu_start_nothing_and_leave_fork_working():
    state = mock_state()
    assert tilec.get_device() == "cuda" and driver.active.get_current_target().arch == 89
    assert (driver.active.get_current_device(), driver.active.get_current_stream()) == (0, 0)
    assert driver.active.utils.get_device_properties(1)["max_shared_mem"] == 227 * 1024
    source = triton.compiler.ASTSource(fill, {"out": "*i32", "value": "i32"})
    assert triton.compile(source, target=driver.active.get_current_target()).asm["cubin"]
    assert (state.started_by, state.contexts) == (0, 0)

    worker = multiprocessing.get_context("fork").Process(target=check_fill)
    worker.start()
    worker.join()
    assert worker.exitcode == 0
    driver.active.set_current_device(1)
    assert driver.active.get_current_target().arch == 90 and state.contexts == 1


@on_mock_gpu(TILEC_ARCH=None, TRITON_OVERRIDE_ARCH="sm80")
def test_tritons_variable_names_the_architecture():
    assert ".target sm_80" in check_fill().asm["ptx"]
    triton.knobs.runtime.override_arch = "sm86"
    assert ".target sm_86" in check_fill().asm["ptx"]
    triton.knobs.runtime.override_arch = None
    assert ".target sm_90" in check_fill().asm["ptx"]


@on_mock_gpu(TILEC_LIBCUDA=None)
def test_tritons_variable_names_the_drivers_folder():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "libcuda.so.1").symlink_to(MOCK_DRIVER)
        triton.knobs.nvidia.libcuda_path = folder
        check_fill()
    assert mock_state().launches == 1


@pytest.mark.parametrize("grid", [(-1,), (0, 70000), (-2, -2), (2**31, 0), lambda meta: (4, -1)])
def test_empty_and_negative_grids_launch_nothing(device, grid):
    out = device.zeros(16, "int32")
    fill[grid](out, 7)
    assert not out.any()
