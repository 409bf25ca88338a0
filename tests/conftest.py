"""The `device` fixture, which runs a test on the CPU executor, in the simulator and on a GPU if there is one.

Tests pass NumPy arrays to kernels on every device, and `import triton` gives tilec.

    pytest --device sim --arch sm_80    choose devices and architectures; both take lists, such as cpu,sim
    pytest --assemble                   also run NVIDIA's assembler on every kernel that a `device` test compiles

`@pytest.mark.devices("sim", "cuda")` limits a test to those devices.
"""

import dataclasses
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import tilec
from tilec import knobs
from tilec._core import cuda
from tilec.kernels import compiled as kernel_module
from tilec.memory.views import view_of

ALIGNMENT = 256


def pytest_addoption(parser):
    parser.addoption("--device", help="comma-separated, from cpu, sim and cuda; default: all that the machine has")
    parser.addoption("--arch", default="", help="comma-separated, such as sm_80,sm_90; default: the GPU's, or sm_90")
    parser.addoption("--assemble", action="store_true", help="assemble every kernel of every device test")


def pytest_configure(config):
    config.addinivalue_line("markers", "devices(*names): run a test that takes `device` only on these")
    config.addinivalue_line("markers", "device: given to every test that takes `device`, for `-m device`")
    # Child processes must find the same tilec, and no test may touch the user's cache.
    inherited = os.environ.get("PYTHONPATH", "")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(tilec.__file__).parents[1]), inherited]))
    if "PYTEST_XDIST_WORKER" not in os.environ:
        os.environ["TILEC_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="tilec-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    tilec.install()
    tilec.set_device("cpu")


def pytest_generate_tests(metafunc):
    if "device" not in metafunc.fixturenames:
        return
    chosen = metafunc.config.getoption("device")
    names = chosen.split(",") if chosen else ["cpu", "sim"] + ["cuda"] * cuda.gpu_present()
    if marker := metafunc.definition.get_closest_marker("devices"):
        names = [name for name in names if name in marker.args]
    targets = [(name, arch) for name in names for arch in metafunc.config.getoption("arch").split(",")]
    metafunc.parametrize("device", targets, ids=["-".join(filter(None, each)) for each in targets], indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "device" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.device)


class Device:
    """Makes arrays that are aligned as a GPU's allocations are, so that every device runs the same specialisation."""

    def __init__(self, name):
        self.name = name
        self.capability = tilec.driver.active.get_current_target().arch
        self.arch = f"sm_{self.capability}"

    def empty(self, shape, dtype="float32"):
        """Every byte is 0x5A, so that what a kernel leaves unwritten shows."""
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        raw = np.full(size + ALIGNMENT, 0x5A, "uint8")
        start = -raw.ctypes.data % ALIGNMENT
        # Going through a memoryview ends the storage with the array, so a stray access is not inside the padding.
        return np.frombuffer(memoryview(raw)[start : start + size], dtype).reshape(shape)

    def full(self, shape, value, dtype="float32"):
        array = self.empty(shape, dtype)
        array[...] = value
        return array

    def zeros(self, shape, dtype="float32"):
        return self.full(shape, 0, dtype)

    def array(self, values, dtype=None):
        """A contiguous copy."""
        source = np.asarray(values, dtype)
        return self.full(source.shape, source, source.dtype)

    def address(self, array):
        """The address that kernels know `array` by, for a table of pointers."""
        return array.ctypes.data


class Gpu(Device):
    """Keeps a copy on the GPU of each storage that a kernel is given, and syncs them around every launch."""

    class Pointer:
        def __init__(self, address, dtype):
            self.address = address
            self.dtype = dtype

        def data_ptr(self):
            return self.address

    def __init__(self, name, monkeypatch):
        super().__init__(name)
        self._mirrors = {}
        self._pinned = set()
        compiled = kernel_module.CompiledKernel
        launch, original_run = kernel_module.launch, tilec.JITFunction.run
        relauncher, raw_launcher = compiled.__getitem__, compiled.run.func

        def launch_on_copies(function, args, kwargs, grid):
            return self._on_copies(lambda *args, **kwargs: launch(function, args, kwargs, grid))(*args, **kwargs)

        def run(function, *args, grid, warmup, **kwargs):
            if warmup:
                return original_run(function, *args, grid=grid, warmup=True, **kwargs)
            for hook in function.pre_run_hooks:
                hook(*args, **kwargs)
            return launch_on_copies(function, args, kwargs, grid)

        monkeypatch.setattr(tilec.JITFunction, "run", run)
        monkeypatch.setattr(kernel_module, "launch", launch_on_copies)
        monkeypatch.setattr(compiled, "__getitem__", lambda kernel, grid: self._on_copies(relauncher(kernel, grid)))
        monkeypatch.setattr(compiled, "run", property(lambda kernel: self._on_copies(raw_launcher(kernel))))

    def _on_copies(self, launch):
        def launch_and_sync(*args, **kwargs):
            self._used = set(self._pinned)
            args, kwargs = self._convert(args), {name: self._convert(value) for name, value in kwargs.items()}
            mirrors = [(*storage, *self._mirrors[storage]) for storage in self._used]
            for start, size, mirror, _, _ in mirrors:
                cuda.copy(mirror, start, size)
            kernel = launch(*args, **kwargs)
            for start, size, mirror, _, array in mirrors:
                if array.flags.writeable:
                    cuda.copy(start, mirror, size)
            cuda.synchronize()
            return kernel

        return launch_and_sync

    def _mirror(self, array):
        view = view_of(array)
        storage = (view.storage_address, view.storage_bytes)
        if storage not in self._mirrors:
            buffer = cuda.Buffer(view.storage_bytes + ALIGNMENT)
            self._mirrors[storage] = (buffer.address + view.storage_address % ALIGNMENT, buffer, array)
        return storage, self._mirrors[storage][0] + view.address - view.storage_address

    def _convert(self, value):
        if hasattr(value, "__tilec_argument__"):
            value = value.__tilec_argument__()
        if isinstance(value, (tuple, list)):
            members = map(self._convert, value)
            return type(value)(*members) if hasattr(value, "_fields") else tuple(members)
        if hasattr(value, "block_shape") and hasattr(value, "base"):
            return dataclasses.replace(value, base=self._convert(value.base))
        array = value.base if isinstance(value, tilec.TensorWrapper) else value
        if not isinstance(array, np.ndarray):
            return value
        storage, address = self._mirror(array)
        self._used.add(storage)
        return self.Pointer(address, value.dtype)

    def address(self, array):
        storage, address = self._mirror(array)
        self._pinned.add(storage)
        return address


@pytest.fixture
def device(request, monkeypatch):
    name, arch = request.param
    compiled = []
    with tilec.using_device(name, arch), knobs.runtime.scope():
        if request.config.getoption("assemble"):
            knobs.runtime.jit_post_compile_hook = lambda compile, **_: compiled.append(compile["kernel"])
        yield Gpu(name, monkeypatch) if name == "cuda" else Device(name)
    for kernel in compiled:
        try:
            kernel.asm["ptx"]
        except (tilec.OutOfResources, tilec.CompilationError):
            continue  # Whether these are right is for the test itself to say, on sim.
        assert kernel.asm["cubin"].startswith(b"\x7fELF")
