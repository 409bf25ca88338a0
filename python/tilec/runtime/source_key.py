"""What `JITFunction.cache_key` hashes. tilec's own cache of kernels goes by their tile IR instead."""

from __future__ import annotations

import ast
import hashlib
from types import FunctionType, ModuleType
from typing import Any

from tilec.language import constexpr, dtype
from tilec.runtime.constexpr import ConstexprFunction
from tilec.runtime.jit import JITCallable

_LITERALS = (bool, int, float, str, dtype)


def _is_def(function: object) -> bool:
    return isinstance(function, FunctionType) and function.__name__ != "<lambda>"


def _value_of(node: ast.AST, scope: dict[str, Any]) -> Any:
    """What a name or a module's attribute stands for, or None."""
    if isinstance(node, ast.Name):
        return scope.get(node.id)
    if isinstance(node, ast.Attribute) and isinstance(owner := _value_of(node.value, scope), ModuleType):
        return vars(owner).get(node.attr)
    return None


def source_key(root: JITCallable) -> str:
    texts: list[str] = []
    reached = {root.fn}
    pending = [root]

    def add(value: Any) -> None:
        if isinstance(value, constexpr):
            add(value.value)
        elif isinstance(value, tuple):
            for item in value:
                add(item)
        elif isinstance(value, _LITERALS):
            texts.append(repr(value))
        elif isinstance(value, ConstexprFunction) and _is_def(value.fn):
            add(JITCallable(value.fn))
        elif isinstance(value, JITCallable) and value.fn not in reached:
            reached.add(value.fn)
            pending.append(value)

    for function in pending:
        texts.append(function.src)
        scope = function.get_capture_scope()
        parameters = function.signature.parameters
        for parameter in parameters.values():
            add(parameter.default)
        local_names = function.fn.__code__.co_varnames
        for node in ast.walk(function.parse()):
            if not (isinstance(node, ast.Name) and node.id in local_names):
                add(_value_of(node, scope))
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()
