"""Specialisations spelled as Triton spells them, in both directions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tilec.errors import ArgumentError

if TYPE_CHECKING:
    from tilec._core.launch import Specialization
    from tilec.runtime.jit import JITFunction

Path = tuple[int, ...]
"""A parameter's position, and then positions within tuples."""

_DIVISIBLE = ["tt.divisibility", 16]


class ASTSource:
    """A jit function with a type for each parameter, such as `{"x": "*fp32", "n": "i32", "BLOCK": "constexpr"}`.

    `constexprs` gives values by name or path. `attrs` marks multiples of 16: `{(0,): [["tt.divisibility", 16]]}`.
    """

    def __init__(
        self,
        fn: JITFunction[Any],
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


def source_of(function: JITFunction[Any], specialization: Specialization) -> ASTSource:
    from tilec.runtime.parameters import signature_text

    source = ASTSource(function, {})

    def spell(path: Path, form: str, *facts: Any) -> Any:
        if form == "constant":
            source.constants[path] = facts[0]
            return "constexpr"
        if form == "tuple":
            return tuple(spell((*path, index), *member) for index, member in enumerate(facts[0]))
        if form == "descriptor":
            return f"tensordesc<{signature_text(facts[0])}{facts[1]}>"
        dtype, indirections, is_const, divisibility = facts
        if divisibility > 1:
            source.attrs[path] = [_DIVISIBLE]
        return "*" * indirections + "k" * is_const + signature_text(dtype)

    rows = zip(function.arg_names, specialization.describe(), strict=True)
    source.signature = {name: spell((index,), *row) for index, (name, row) in enumerate(rows)}
    return source


class _Pointer:
    def __init__(self, dtype: str, address: int) -> None:
        self.dtype = dtype
        self._address = address

    def data_ptr(self) -> int:
        return self._address


def _stand_in(source: ASTSource, path: Path, kind: Any) -> Any:
    """An argument that specialises to just what `source` says. Integers are negative, so nothing is assumed of them."""
    if path in source.constants:
        return source.constants[path]
    if isinstance(kind, (tuple, list)):
        members = [_stand_in(source, (*path, index), member) for index, member in enumerate(kind)]
        return type(kind)(*members) if hasattr(kind, "_fields") else tuple(members)

    from tilec.runtime.parameters import signature_text, type_canonicalisation_dict
    from tilec.tools.tensor_descriptor import TensorDescriptor

    if kind.startswith("tensordesc<"):
        dtype, _, sides = kind.removeprefix("tensordesc<").partition("[")
        block = [int(side) for side in sides.partition("]")[0].split(",")]
        return TensorDescriptor(_Pointer(dtype, 0), block, [16] * (len(block) - 1) + [1], block)
    kind = signature_text(kind)
    dtype = kind.lstrip("*").removeprefix("k")
    if dtype not in type_canonicalisation_dict:
        problem = "has no value in `constexprs`" if kind == "constexpr" else f"has the unknown type {kind!r}"
        raise ArgumentError(f"parameter `{source.fn.arg_names[path[0]]}` of {source.name} {problem}")
    is_divisible = any(name == _DIVISIBLE[0] and value % 16 == 0 for name, value in source.attrs.get(path, ()))
    if kind.startswith("*"):
        return _Pointer(dtype, 0 if is_divisible else 8)
    if kind == "u1":
        return False
    return (
        0.0
        if kind[0] in "fb"
        else (-16 if is_divisible else -3) << (32 if kind.endswith("64") else 0) | (not is_divisible)
    )


def stand_ins(source: ASTSource) -> tuple[JITFunction[Any], dict[str, Any]]:
    """A twin of the function whose annotations are the signature, and arguments to compile it with."""
    from tilec.runtime.jit import JITFunction
    from tilec.runtime.parameters import KernelParam, signature_text

    original = source.fn
    if unknown := [name for name in source.signature if name not in original.arg_names]:
        raise ArgumentError(f"the signature names `{unknown[0]}`, which is not a parameter of {source.name}")
    twin: JITFunction[Any] = JITFunction.__new__(JITFunction)
    vars(twin).update({name: value for name, value in vars(original).items() if name != "_dispatcher"})
    twin.params = []
    arguments = {}
    for parameter in original.params:
        path, kind = (parameter.num,), source.signature.get(parameter.name, "constexpr")
        if kind == "constexpr" and path not in source.constants and parameter.has_default:
            arguments[parameter.name] = parameter.default
        else:
            arguments[parameter.name] = _stand_in(source, path, kind)
        annotation = "constexpr" if path in source.constants else signature_text(kind) if isinstance(kind, str) else ""
        twin.params.append(KernelParam(parameter.num, parameter.name, "positional", annotation))
    return twin, arguments
