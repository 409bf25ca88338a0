"""Keeps PyTorch programs working under tilec, and gives them a "cuda" device on a machine that has no GPU.

Nothing here imports PyTorch: the changes are made when the program does.
"""

from __future__ import annotations

import functools
import os
import sys

from tilec.torch_support.import_hook import after_import

_STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")

_emulating = False
_emulates_unasked = True


def install(is_implicit: bool = False) -> None:
    """Adapts PyTorch, now or when it is imported: in this process and, unless `is_implicit`, in those it starts."""
    global _emulates_unasked
    _emulates_unasked = not is_implicit
    inherited = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    if _STARTUP_FOLDER not in inherited and not is_implicit:
        os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP_FOLDER, *inherited])
    after_import("torch", adapt_torch)


def is_emulating_cuda() -> bool:
    """Whether PyTorch's "cuda" tensors really lie in CPU memory."""
    return _emulating


def _torch_finds_gpu() -> bool:
    """Where NVML cannot answer, `torch.cuda.device_count()` starts the driver, and then the program may not fork."""
    from tilec._core import cuda

    torch_cuda = sys.modules["torch"].cuda
    if not torch_cuda._is_compiled():
        return False
    count = torch_cuda._device_count_nvml()
    return bool(count > 0) if count >= 0 else cuda.gpu_present()


def _needs_emulation() -> bool:
    from tilec._core.runtime import switch_variable
    from tilec.devices import get_device

    asked = switch_variable("TILEC_EMULATE_CUDA")
    if not (_emulates_unasked if asked is None else asked):
        return False
    return not _torch_finds_gpu() and get_device() != "cuda"


@functools.cache
def adapt_torch() -> None:
    """Makes the changes, once. PyTorch has been imported."""
    global _emulating
    from tilec.torch_support import inductor

    inductor.install()
    _emulating = _needs_emulation()
    if _emulating:
        from tilec.torch_support.emulation import (
            callbacks,
            calls,
            compiling,
            cuda_module,
            generators,
            library,
            servers,
            subsystems,
        )

        for part in (cuda_module, generators, callbacks, library, servers, subsystems, calls, compiling):
            part.install()
