"""The objects through which libraries take a launch apart, as Triton's own `JITFunction.run` does."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Callable, Mapping
from typing import Any

from tilec._core import runtime as core
from tilec.devices import GPUTarget
from tilec.kernels.ahead import supports_target
from tilec.kernels.options import IGNORED_OPTIONS, Options, parse_options
from tilec.kernels.signature import DIVISIBLE, NEGATIVE, ASTSource, Path, source_of

_LETTERS = {"D": DIVISIBLE, "N": NEGATIVE}

CUDAOptions: Any = dataclasses.make_dataclass(
    "CUDAOptions",
    [(name, Any, default) for name, default in {**Options._field_defaults, **IGNORED_OPTIONS}.items()],
    namespace={"hash": lambda self: hashlib.sha256(repr(self).encode()).hexdigest(), "__module__": __name__},
    frozen=True,
)
"""Every launch option."""


class BaseBackend:
    """What `triton.compiler.make_backend` gives."""

    binary_ext = "cubin"
    supports_target = staticmethod(supports_target)

    def __init__(self, target: GPUTarget) -> None:
        if not supports_target(target):
            raise ValueError(f"tilec compiles for NVIDIA GPUs, not for {target.backend}")
        self.target = target

    def hash(self) -> str:
        return f"tilec-{core.build_identity()}-{self.target.arch}"

    def parse_options(self, options: Mapping[str, Any]) -> Any:
        return CUDAOptions(**parse_options(options)._asdict(), arch=f"sm{self.target.arch}")

    @staticmethod
    def parse_attr(letters: str) -> list[list[Any]]:
        return [attribute for letter, attribute in _LETTERS.items() if letter in letters]

    @staticmethod
    def get_int_specialization(arg: int, **kwargs: Any) -> str:
        return "D" if arg % 16 == 0 and kwargs.get("align") else ""

    @staticmethod
    def get_tensor_specialization(arg: Any, **kwargs: Any) -> str:
        return BaseBackend.get_int_specialization(arg.data_ptr(), **kwargs)


def _described(source: ASTSource, path: Path, kind: Any) -> tuple[Any, Any]:
    if isinstance(kind, tuple):
        members = [_described(source, (*path, index), member) for index, member in enumerate(kind)]
        return tuple(member[0] for member in members), tuple(member[1] for member in members)
    if kind == "constexpr":
        return kind, source.constants[path]
    if kind[0] not in "*iu" or kind == "u1":
        return kind, None
    return kind, "".join(letter for letter, known in _LETTERS.items() if known in source.attrs.get(path, ()))


def binder_of(function: Any) -> Callable[..., tuple[dict[str, Any], list[Any], dict[str, Any]]]:
    """A function of a launch's arguments that gives them by name, a type and facts for each, and the options."""

    def bind(*args: Any, **kwargs: Any) -> tuple[dict[str, Any], list[Any], dict[str, Any]]:
        named = {name: value for name, value in kwargs.items() if name in function.arg_names}
        source = source_of(function, function._dispatcher.describe(args, named))
        bound = function.signature.bind(*args, **named)
        bound.apply_defaults()
        facts = [_described(source, (index,), kind) for index, kind in enumerate(source.signature.values())]
        return dict(bound.arguments), facts, {name: value for name, value in kwargs.items() if name not in named}

    return bind


def source_from(function: Any, specialization: list[Any]) -> ASTSource:
    """Undoes what a binder did."""
    source = ASTSource(function, {})

    def visit(path: Path, kind: Any, facts: Any) -> Any:
        if isinstance(kind, tuple):
            return tuple(visit((*path, at), *member) for at, member in enumerate(zip(kind, facts, strict=True)))
        if kind == "constexpr":
            source.constants[path] = facts
        elif facts:
            source.attrs[path] = BaseBackend.parse_attr(facts)
        return kind

    rows = zip(function.arg_names, specialization, strict=False)
    source.signature = {name: visit((index,), *row) for index, (name, row) in enumerate(rows)}
    return source
