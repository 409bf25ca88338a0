"""Enough of Gluon for modules that define its kernels to import. Compiling such a kernel is an error.

Every submodule exists. A name that the tile language has too is that object, and any other is a placeholder.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from tilec import language as _tiles
from tilec.errors import UnsupportedLanguageConstruct
from tilec.kernels.constexpr import constexpr_function, must_use_result
from tilec.kernels.jit import JITFunction
from tilec.language import aggregate

__all__ = ["GluonJITFunction", "aggregate", "constexpr_function", "jit", "must_use_result"]


class GluonJITFunction(JITFunction[Any]):
    def is_gluon(self) -> bool:
        return True

    def _source(self) -> NoReturn:
        message = f"{self.__name__} is written in Gluon, which tilec does not compile"
        error = UnsupportedLanguageConstruct(
            f"{self.file_name}:{self.def_file_line_number}: {message}\n"
            "  help: select the library's plain Triton kernel, or run this process under Triton"
        )
        error.message, error.file, error.line = message, self.file_name, self.def_file_line_number
        raise error


def jit(fn: Any = None, **options: Any) -> Any:
    return GluonJITFunction(fn, **options) if fn is not None else lambda function: jit(function, **options)


class _PlaceholderClass(type):
    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _placeholder(name)


class _Placeholder(metaclass=_PlaceholderClass):
    """Takes any arguments and has any attribute, as the layouts that modules build while they load need."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        vars(self).update(kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(_Placeholder, name)


def _placeholder(name: str) -> type:
    return _PlaceholderClass(name, (_Placeholder,), {})


def _member(module: ModuleType, name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    found = (source[name] for source in (vars(_tiles), vars(_tiles.core), globals()) if name in source)
    return vars(module).setdefault(name, next(found, None) or _placeholder(name))


class _Submodules:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.startswith(f"{__name__}.") else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = lambda name: _member(module, name)


sys.meta_path.append(_Submodules())


def __getattr__(name: str) -> Any:
    if name not in ("language", "nvidia", "amd", "_runtime"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
