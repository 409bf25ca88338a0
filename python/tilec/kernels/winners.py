"""The file in which `tilec tune` keeps its winners, and giving them to the kernels that they are for."""

from __future__ import annotations

import os
from typing import Any

from tilec._core import cuda
from tilec.errors import LaunchError

VERSION = 1
DEFAULT_PATH = "tilec-tuning.json"
_CHOICES = {"num_warps": int, "num_stages": int, "maxnreg": int, "disable": str, "programs": int, "bytes": int}

_files: dict[tuple[str, int], list[dict[str, Any]]] = {}


def path_in_use() -> str:
    """Empty if winners are turned off."""
    return os.environ.get("TILEC_TUNING", DEFAULT_PATH)


def read(path: str) -> list[dict[str, Any]]:
    import json

    try:
        with open(path, "rb") as file:
            data = json.load(file)
        if data["version"] != VERSION:
            raise ValueError(f"its version is {data['version']}, and this tilec reads version {VERSION}")
        kinds = {"kernel": str, "code": str, "gpu": str, **_CHOICES}
        return [{**each, **{name: kind(each[name]) for name, kind in kinds.items()}} for each in data["winners"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise LaunchError(f"cannot read the winners of `tilec tune` in {path}: {cause}") from None


def write(path: str, winners: list[dict[str, Any]]) -> None:
    import json

    ordered = sorted(winners, key=lambda each: (each["gpu"], each["kernel"], each["code"], each["bytes"]))
    with open(f"{path}.draft", "w") as file:
        print(json.dumps({"version": VERSION, "winners": ordered}, indent=1), file=file)
    os.replace(f"{path}.draft", path)


def code_of(kernel: Any) -> str:
    """Names what a kernel computes and the options that its launch asked for, wherever its source lies."""
    import hashlib

    text = f"{kernel._executable.text_without_places()}{kernel.options[:4]}"
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def offer(kernel: Any) -> None:
    """Launches of about a winner's size then take its options."""
    path = path_in_use()
    if not path or kernel._executable.device != "cuda" or (path == DEFAULT_PATH and not os.path.exists(path)):
        return
    stamp = os.path.abspath(path), os.stat(path).st_mtime_ns if os.path.exists(path) else 0
    if stamp not in _files:
        _files[stamp] = read(path)
    if named := [each for each in _files[stamp] if each["kernel"] == kernel.name]:
        wanted = code_of(kernel), cuda.device_name(cuda.current_device())
        for winner in (each for each in named if (each["code"], each["gpu"]) == wanted):
            kernel._executable.add_winner(*(winner[name] for name in _CHOICES))
