"""`tilec enable`, `tilec disable` and `tilec info`."""

from __future__ import annotations

import os
import site
import subprocess
import sys
import sysconfig
from pathlib import Path

from tilec import knobs
from tilec._core import cuda
from tilec._core import runtime as core
from tilec.devices import get_device
from tilec.errors import TritonError
from tilec.kernels import winners

_NAME = "tilec-enabled.pth"


def _switches() -> list[Path]:
    """Where the file may be: in the environment, or else among the user's own packages."""
    folders = [sysconfig.get_path("purelib"), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    return [Path(folder, _NAME) for folder in folders]


def enable() -> None:
    folder = Path(__file__).with_name("_enable")
    # The test keeps Python quiet if tilec is uninstalled while it is enabled.
    text = f"{folder}\nimport os; os.path.isdir({ascii(str(folder))}) and __import__('_tilec_enable')\n"
    for path in _switches():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        except OSError:
            continue
        print(f"`import triton` now gives tilec in every process of {sys.prefix}")
        print("TILEC_ENABLED=0 turns that off for one process, and `tilec disable` for all")
        return
    raise TritonError(f"cannot write {_switches()[0]}\n  help: use a virtual environment, or `tilec run`")


def disable() -> None:
    found = [path for path in _switches() if path.exists()]
    for path in found:
        path.unlink()
    print(f"tilec is {'no longer' if found else 'not'} enabled in {sys.prefix}")


def _active_compiler() -> str:
    code = (
        "import importlib.util as u, importlib.metadata as m; print(u.find_spec('triton').origin, m.version('triton'))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        return "nothing: Triton is not installed, and tilec is not enabled"
    origin, version = done.stdout.strip().rsplit(" ", 1)
    return f"tilec, as Triton {version}" if f"{os.sep}_alias{os.sep}" in origin else f"Triton {version}"


def describe() -> dict[str, str]:
    device, capability, ptxas = get_device(), core.current_capability(), knobs.nvidia.ptxas
    if device == "cuda":
        device += f", {cuda.device_name(cuda.current_device())}"
    major, minor = divmod(cuda.driver_version(), 1000)
    in_process = "the driver or nvJitLink" if cuda.can_assemble(capability) else "none"
    entries, size = core.cache_usage()
    return {
        "tilec": core.build_identity(),
        "python": sys.executable,
        "enabled": "yes" if any(path.exists() for path in _switches()) else "no",
        "import triton": _active_compiler(),
        "device": f"{device}, sm_{capability}",
        "driver": f"CUDA {major}.{minor // 10}" if major else "none",
        "assembler": f"{ptxas.path}, CUDA {ptxas.version}" if ptxas.path else in_process,
        "cache": f"{core.cache_folder()}, {entries} entries, {size / 1e6:.1f} MB",
        "winners": os.path.abspath(path) if os.path.exists(path := winners.path_in_use()) else "none",
    }


def info() -> None:
    print(*(f"{name:15}{text}" for name, text in describe().items()), sep="\n")
