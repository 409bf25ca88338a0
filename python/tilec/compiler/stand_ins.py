"""Arguments that specialise to just what a signature says."""

from __future__ import annotations

from typing import Any

from tilec.errors import ArgumentError
from tilec.kernels.jit import JITFunction
from tilec.kernels.parameters import KernelParam, signature_text
from tilec.kernels.signature import DIVISIBLE, ASTSource, Path
from tilec.memory.kinds import type_canonicalisation_dict
from tilec.tools.tensor_descriptor import TensorDescriptor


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

    if kind.startswith("tensordesc<"):
        dtype, _, sides = kind.removeprefix("tensordesc<").partition("[")
        block = [int(side) for side in sides.partition("]")[0].split(",")]
        return TensorDescriptor(_Pointer(dtype, 0), block, [16] * (len(block) - 1) + [1], block)
    kind = signature_text(kind)
    dtype = kind.lstrip("*").removeprefix("k")
    if dtype not in type_canonicalisation_dict:
        problem = "has no value in `constexprs`" if kind == "constexpr" else f"has the unknown type {kind!r}"
        raise ArgumentError(f"parameter `{source.fn.arg_names[path[0]]}` of {source.name} {problem}")
    is_divisible = any(name == DIVISIBLE[0] and value % 16 == 0 for name, value in source.attrs.get(path, ()))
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
