"""tilec under Triton's name. `tilec.install()` and `tilec run` put this package on the path."""

import importlib as _importlib
import os as _os
import sys as _sys
from typing import Any as _Any

try:
    import tilec as _tilec
except ModuleNotFoundError:
    # A child process, whose parent found tilec through a path that it did not pass on.
    _sys.path.append(_os.path.abspath(_os.path.join(__file__, *[_os.pardir] * 4)))
    import tilec as _tilec

_tilec.install()

__version__ = _tilec.alias.TRITON_VERSION
__all__ = [*_tilec.__all__, "language", "runtime", "testing", "tools"]
globals().update({name: value for name, value in vars(_tilec).items() if name in _tilec.__all__})


def __getattr__(name: str) -> _Any:
    if name in _tilec.alias.TRITON_SUBMODULES:
        return _importlib.import_module(f"triton.{name}")
    if name in _tilec.__all__:
        return getattr(_tilec, name)
    raise AttributeError(f"module 'triton' has no attribute {name!r}")
