"""Runs a function as soon as a module has been imported. It needs only the standard library."""

from __future__ import annotations

import importlib.util
import sys

TYPE_CHECKING = False  # Every child process runs this file as it starts, and `typing` is slow to import.
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class _Watcher:
    def __init__(self, name: str, callback: Callable[[], None]) -> None:
        self._name = name
        self._callback = callback
        self._searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        # Programs also look for a module without importing it, so the watch ends only here.
        def execute_and_notify(module: ModuleType) -> None:
            execute(module)
            if self in sys.meta_path:
                sys.meta_path.remove(self)
                self._callback()

        spec.loader.exec_module = execute_and_notify  # type: ignore[method-assign]
        return spec


def after_import(name: str, callback: Callable[[], None]) -> None:
    """Calls `callback` now if the module `name` has been imported, or else before its `import` returns."""
    if sys.modules.get(name) is not None:
        callback()
    else:
        sys.meta_path.insert(0, _Watcher(name, callback))
