"""A kernel's parameters, and how signatures spell types."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from types import FunctionType
from typing import Any

from tilec.memory.kinds import type_canonicalisation_dict

_NO_DEFAULT: Any = object()
_VARIADIC_FLAG = 4  # inspect.CO_VARARGS


def signature_text(annotation: Any) -> str:
    """An annotation as a signature spells it, such as "i64" or "*kfp32"; other annotations keep their own name."""
    if hasattr(annotation, "element_ty") and not isinstance(annotation, type):
        return ("*k" if getattr(annotation, "const", False) else "*") + signature_text(annotation.element_ty)
    text = (annotation.__name__ if isinstance(annotation, type) else str(annotation)).strip().strip("'\"")
    if text.startswith("const "):
        return "*k" + signature_text(text.removeprefix("const ")).removeprefix("*")
    if text.endswith("*"):
        return "*" + signature_text(text[:-1])
    for pointer in ("*k", "*"):
        if text.startswith(pointer):
            return pointer + signature_text(text.removeprefix(pointer))
    name = text.removeprefix("triton.language.").removeprefix("tl.")
    return type_canonicalisation_dict.get(name.removesuffix("_t"), name)


class KernelParam:
    """One parameter of a jit function."""

    def __init__(self, num: int, name: str, kind: str, annotation: str, default: Any = _NO_DEFAULT) -> None:
        self.num = num
        self.name = name
        self.kind = kind
        """"positional", "variadic" or "keyword"."""
        self.annotation = annotation
        self.is_constexpr = "constexpr" in annotation
        self.is_const = annotation == "const" or annotation.startswith("*k")
        is_type = annotation.lstrip("*").removeprefix("k") in type_canonicalisation_dict
        self.annotation_type = annotation if is_type else ""
        self.has_default = default is not _NO_DEFAULT
        self._default = default
        self.do_not_specialize = False
        self.do_not_specialize_on_alignment = False

    @property
    def default(self) -> Any:
        if self.has_default:
            return self._default
        from inspect import Parameter

        return Parameter.empty


def _from_code(function: FunctionType) -> Iterator[tuple[str, str, Any, Any]]:
    """Reads the code object, which is many times quicker than `inspect.signature`."""
    code = function.__code__
    positional = code.co_varnames[: code.co_argcount]
    keyword = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    kinds = dict.fromkeys(positional, "positional")
    if code.co_flags & _VARIADIC_FLAG:
        kinds[code.co_varnames[len(positional) + len(keyword)]] = "variadic"
    kinds.update(dict.fromkeys(keyword, "keyword"))
    defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
    defaults.update(function.__kwdefaults__ or {})
    for name, kind in kinds.items():
        yield name, kind, function.__annotations__.get(name, ""), defaults.get(name, _NO_DEFAULT)


def _from_signature(signature: Any) -> Iterator[tuple[str, str, Any, Any]]:
    """Code that generates a kernel may give an empty function its signature and its source."""
    for name, each in signature.parameters.items():
        kind = {each.VAR_POSITIONAL: "variadic", each.KEYWORD_ONLY: "keyword"}.get(each.kind, "positional")
        annotation = "" if each.annotation is each.empty else each.annotation
        yield name, kind, annotation, _NO_DEFAULT if each.default is each.empty else each.default


def parameters_of(
    function: FunctionType, do_not_specialize: Collection[int | str], not_on_alignment: Collection[int | str]
) -> list[KernelParam]:
    signature = getattr(function, "__signature__", None)
    rows = _from_code(function) if signature is None else _from_signature(signature)
    parameters = []
    for num, (name, kind, annotation, default) in enumerate(rows):
        parameter = KernelParam(num, name, kind, signature_text(annotation), default)
        parameter.do_not_specialize = num in do_not_specialize or name in do_not_specialize
        parameter.do_not_specialize_on_alignment = num in not_on_alignment or name in not_on_alignment
        parameters.append(parameter)
    return parameters
