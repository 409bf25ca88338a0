"""Specialisations spelled as Triton spells them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tilec.kernels.parameters import signature_text

if TYPE_CHECKING:
    from tilec._core.launch import Specialization

Path = tuple[int, ...]
"""A parameter's position, and then positions within tuples."""

DIVISIBLE = ["tt.divisibility", 16]
NEGATIVE = ["tilec.may_be_negative", 1]
"""Marks the integers of a launch that are not known to be at least 0, which tilec specialises on too."""


class ASTSource:
    """A jit function with a type for each parameter, such as `{"x": "*fp32", "n": "i32", "BLOCK": "constexpr"}`.

    `constexprs` gives values by name or path. `attrs` marks multiples of 16: `{(0,): [["tt.divisibility", 16]]}`.
    """

    def __init__(
        self,
        fn: Any,
        signature: Mapping[str, Any],
        constexprs: Mapping[Any, Any] | None = None,
        attrs: Mapping[Path, Any] | None = None,
    ) -> None:
        if not all(isinstance(name, str) for name in signature):
            raise TypeError("Signature keys must be string")
        self.fn = fn
        self.name = fn.__name__
        self.signature = signature
        self.constants: dict[Path, Any] = {
            (fn.arg_names.index(key),) if isinstance(key, str) else key: value
            for key, value in (constexprs or {}).items()
        }
        self.attrs = dict(attrs or {})

    def hash(self) -> str:
        import hashlib

        return hashlib.sha256(f"{self.fn.cache_key}{self.signature}{self.constants}{self.attrs}".encode()).hexdigest()


def source_of(function: Any, specialization: Specialization) -> ASTSource:
    source = ASTSource(function, {})

    def spell(path: Path, form: str, *facts: Any) -> Any:
        if form == "constant":
            source.constants[path] = facts[0]
            return "constexpr"
        if form == "tuple":
            return tuple(spell((*path, index), *member) for index, member in enumerate(facts[0]))
        if form == "descriptor":
            return f"tensordesc<{signature_text(facts[0])}{facts[1]}>"
        dtype, indirections, is_const, divisibility, non_negative = facts
        is_signed = not indirections and dtype.startswith("int") and dtype != "int1"
        if known := [DIVISIBLE] * (divisibility > 1) + [NEGATIVE] * (is_signed and not non_negative):
            source.attrs[path] = known
        return "*" * indirections + "k" * is_const + signature_text(dtype)

    rows = zip(function.arg_names, specialization.describe(), strict=True)
    source.signature = {name: spell((index,), *row) for index, (name, row) in enumerate(rows)}
    return source
