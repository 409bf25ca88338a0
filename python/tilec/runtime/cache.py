"""Triton's cache interface, which libraries use for files of their own. tilec's kernels do not go through it."""

from __future__ import annotations

import os
from typing import Any

from tilec._core import runtime as core


def triton_key() -> str:
    """Changes whenever the compiler does."""
    return f"tilec-{core.build_identity()}"


def _base32(key: str) -> str:
    """The folder in which Triton keeps a kernel with this hash. None of tilec's has such a name.

    So Inductor finds no cubin to start by itself, without the tensor maps and the checks of tilec's launcher.
    """
    import base64

    return base64.b32encode(key.encode()).decode().rstrip("=")


class CacheManager:
    """The files that are kept under one key."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        self.key = key

    def get_file(self, filename: str) -> str | None:
        raise NotImplementedError

    def put(self, data: Any, filename: str, binary: bool = True) -> str:
        raise NotImplementedError

    def get_group(self, filename: str) -> dict[str, str] | None:
        """The paths that `put_group` recorded, less those that have gone."""
        import json

        if (path := self.get_file(f"__grp__{filename}")) is None:
            return None
        with open(path) as file:
            return {name: member for name, member in json.load(file)["child_paths"].items() if os.path.exists(member)}

    def put_group(self, filename: str, group: dict[str, str]) -> str:
        import json

        return self.put(json.dumps({"child_paths": group}), f"__grp__{filename}")


class FileCacheManager(CacheManager):
    """Keeps them in a folder of the cache."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        super().__init__(key)
        self.cache_dir = os.path.join(core.cache_folder(), key)
        self.lock_path = os.path.join(self.cache_dir, "lock")
        os.makedirs(self.cache_dir, exist_ok=True)

    def _make_path(self, filename: str) -> str:
        return os.path.join(self.cache_dir, filename)

    def has_file(self, filename: str) -> bool:
        return os.path.exists(self._make_path(filename))

    def get_file(self, filename: str) -> str | None:
        return self._make_path(filename) if self.has_file(filename) else None

    def put(self, data: Any, filename: str, binary: bool = True) -> str:
        """Writes bytes, or the text of anything else, so that readers see all of it or none."""
        path = self._make_path(filename)
        draft = f"{path}.{os.urandom(8).hex()}.tmp"
        with open(draft, "wb") as file:
            file.write(data if isinstance(data, bytes) else str(data).encode())
        os.replace(draft, path)
        return path


def get_cache_manager(key: str) -> CacheManager:
    """A FileCacheManager, or the class that TRITON_CACHE_MANAGER names as `module:class`."""
    module, _, name = os.environ.get("TRITON_CACHE_MANAGER", "").partition(":")
    if not module:
        return FileCacheManager(key)
    import importlib

    manager: CacheManager = getattr(importlib.import_module(module), name)(key)
    return manager
