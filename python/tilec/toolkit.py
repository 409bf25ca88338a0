"""NVIDIA's programs on this machine."""

from __future__ import annotations

import functools
import os
import re
import subprocess
from typing import NamedTuple

from tilec._core import cuda
from tilec.errors import TritonError


class NvidiaTool(NamedTuple):
    path: str | None
    version: str
    """Of CUDA, such as "12.8"."""


@functools.cache
def _version_of(path: str) -> str:
    text = subprocess.run([path, "--version"], capture_output=True, text=True, check=False).stdout
    found = re.search(r"release (\d+\.\d+)", text)
    return found[1] if found else "0.0"


def find_tool(name: str, variable: str) -> NvidiaTool:
    """The one that `variable` names, or else the one that tilec would run. Without any, the driver's version."""
    paths = [os.environ.get(variable, ""), *cuda.toolkit_programs(name)]
    path = next((path for path in paths if os.access(path, os.X_OK) and cuda.suits_driver(path)), None)
    if path is not None:
        return NvidiaTool(path, _version_of(path))
    major, minor = divmod(cuda.driver_version() or 12080, 1000)
    return NvidiaTool(None, f"{major}.{minor // 10}")


def disassemble(cubin_path: str, function: str | None = None) -> str:
    """The SASS of a cubin, or of one function in it."""
    tool = find_tool("cuobjdump", "TRITON_CUOBJDUMP_PATH").path
    if tool is None:
        raise TritonError("showing SASS needs cuobjdump\n  help: set CUDA_HOME to a CUDA toolkit, or install Triton")
    environment = {**os.environ, "PATH": os.pathsep.join([os.path.dirname(tool), os.environ.get("PATH", "")])}
    command = [tool, *(["-fun", function] if function else []), "-sass", cubin_path]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=environment).stdout


def get_sass(cubin: bytes, function: str | None = None) -> str:
    import tempfile

    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        return disassemble(file.name, function)
