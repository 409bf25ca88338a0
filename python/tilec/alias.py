"""Makes `import triton` give tilec."""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from tilec._core.runtime import TRITON_VERSION as TRITON_VERSION

TRITON_SUBMODULES = frozenset(
    {"backends", "compiler", "errors", "experimental", "knobs", "language", "runtime", "testing", "tools"}
)
"""The packages that `triton` has. Libraries probe for others, which must stay absent."""

FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_alias")
"""Holds a package named `triton`, so that putting it on a process's path is enough."""


class _AliasFinder:
    """Gives `triton.X` the very module that `tilec.X` is, so that classes and state exist once."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == "triton":
            return PathFinder.find_spec(name, [FOLDER])
        package, _, rest = name.partition(".")
        if package != "triton":
            return None
        if rest.partition(".")[0] not in TRITON_SUBMODULES:
            return None
        try:
            module = importlib.import_module(f"tilec.{rest}")
        except ModuleNotFoundError as error:
            if error.name != f"tilec.{rest}":
                raise
            return None
        origin = getattr(module, "__file__", None)
        return ModuleSpec(name, self, origin=origin, loader_state=module, is_package=hasattr(module, "__path__"))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        # `import` gives whatever is in sys.modules afterwards. Returning the module from create_module instead would
        # overwrite its own __spec__.
        assert placeholder.__spec__ is not None
        sys.modules[placeholder.__name__] = placeholder.__spec__.loader_state

    def find_distributions(self, context: Any = None) -> list[Any]:
        """Answers `importlib.metadata.version("triton")`, without adding to any list of installed packages."""
        if getattr(context, "name", None) != "triton":
            return []
        from importlib.metadata import Distribution

        class Alias(Distribution):
            def read_text(self, filename: str) -> str | None:
                metadata = f"Metadata-Version: 2.1\nName: triton\nVersion: {TRITON_VERSION}\n"
                return metadata if filename == "METADATA" else None

            def locate_file(self, path: Any) -> Any:
                return os.path.join(FOLDER, path)

        return [Alias()]


FINDER: Any = _AliasFinder()


def is_installed() -> bool:
    return FINDER in sys.meta_path


def install_for_environment() -> None:
    """After `tilec enable`. Each process then switches itself, and no GPU is emulated unless a variable asks."""
    if not is_installed():
        sys.meta_path.insert(0, FINDER)
        importlib.import_module("tilec.torch_support").install(is_implicit=True)


def install() -> None:
    """From now on `import triton` gives tilec, in this process and in those that it starts.

    Call it before anything imports Triton: code that has done so keeps the module that it got.
    """
    if is_installed():
        return
    loaded = sys.modules.get("triton")
    if loaded is not None and not (getattr(loaded, "__file__", None) or "").startswith(FOLDER):
        import warnings

        warnings.warn("Triton was imported before tilec.install(), and code that has it keeps using it", stacklevel=2)
        for name in [name for name in sys.modules if name.partition(".")[0] == "triton"]:
            del sys.modules[name]
    sys.meta_path.insert(0, FINDER)

    # `subprocess` passes on the environment, and `multiprocessing` passes on sys.path.
    inherited = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry and entry != FOLDER]
    os.environ["PYTHONPATH"] = os.pathsep.join([FOLDER, *inherited])
    if FOLDER not in sys.path:
        sys.path.insert(min(1, len(sys.path)), FOLDER)
    importlib.import_module("tilec.torch_support").install()
