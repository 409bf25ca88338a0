"""Python runs this as a child process starts, since the child may use PyTorch before it imports `triton`."""

import importlib.machinery
import importlib.util
import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _run(name: str, folders: list[str]) -> dict[str, object]:
    spec = importlib.machinery.PathFinder.find_spec(name, folders)
    if spec is None or spec.loader is None:
        return {}
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


def _adapt_torch() -> None:
    try:
        importlib.import_module("triton")  # tilec's alias, which knows where tilec is and installs it.
    except ImportError:
        pass  # This is another Python, which tilec was not built for.


_run("import_hook", [os.path.dirname(_FOLDER)])["after_import"]("torch", _adapt_torch)  # type: ignore[operator]
# The installation may have a file of this name too.
_run("sitecustomize", [entry for entry in sys.path if os.path.abspath(entry) != _FOLDER])
