"""Pickles a kernel with all the source and constants that it reaches, so that it loads without its library.

It is pickled under tilec, and `thaw` makes it a kernel of either compiler.
"""

from __future__ import annotations
import __future__

import ast
import collections
import enum
import functools
import hashlib
import importlib
import inspect
import io
import linecache
import pickle
import sys
import textwrap
import types
from contextvars import ContextVar
from typing import Any

from tilec import language as tl
from tilec.kernels.constexpr import ConstexprFunction
from tilec.kernels.jit import JITFunction
from tilec.memory.kinds import is_instance

_SEARCHED = [
    "",
    ".language",
    ".language.math",
    ".language.standard",
    ".language.target_info",
    ".language.extra.cuda",
    ".language.extra.libdevice",
    ".tools.ragged_tma",
]
_MODULES_OF_TRITON = {"triton.language.extra.libdevice": "triton.language.extra.cuda.libdevice"}


_compiler = ContextVar("_compiler", default="triton")


def _imported(module: str, *attributes: str) -> Any:
    if module.partition(".")[0] == "triton":
        module = module.replace("triton", _compiler.get(), 1)
    return functools.reduce(getattr, attributes, importlib.import_module(module))


def _made(name: str, *arguments: Any) -> Any:
    return _imported("triton.language", name)(*arguments)


def _module(name: str, members: dict[str, Any]) -> types.ModuleType:
    module = types.ModuleType(name)
    vars(module).update(members)
    return module


def _named_tuple(name: str, fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return collections.namedtuple(name, fields)(*values)


def _function(
    name: str, source: str, flags: int, scope: dict[str, Any], decorator: str, options: dict[str, Any]
) -> Any:
    path = f"{name}-{hashlib.sha256(source.encode()).hexdigest()[:8]}.py"
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    scope = {**scope, "__name__": "recorded"}
    exec(compile(source, path, "exec", flags, dont_inherit=True), scope)
    if decorator:
        return _imported("triton", decorator)(scope[name], **options)
    vars(scope[name]).update(options)
    return scope[name]


class _Members(dict[str, Any]):
    """Stands for a library's module or object, with only the attributes that a function reads."""


def _is_importable(value: Any) -> bool:
    """Whether it is the compiler's or Python's own, and so is there when a kernel is loaded."""
    name = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", None)
    if (name or "").startswith("torch._inductor"):  # It holds kernels of whichever compiler it first met.
        return False
    return (name or "builtins").partition(".")[0] in {"tilec", "triton", "torch", *sys.stdlib_module_names}


def _is_namespace(value: Any) -> bool:
    if isinstance(value, (types.SimpleNamespace, enum.Enum)) or is_instance(value, "torch", "finfo"):
        return True
    return not _is_importable(value) and not isinstance(value, (tuple, types.FunctionType))


def _scope_of(function: Any, tree: ast.FunctionDef) -> dict[str, Any]:
    """The names outside a function that its text uses, with their values."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    visible = {**function.__globals__, **{name: cell.cell_contents for name, cell in cells}}
    for name in (tree.name, *inspect.signature(function).parameters):
        visible.pop(name, None)
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    scope: dict[str, Any] = {}
    for node in parents:
        if not isinstance(node, ast.Name) or node.id not in visible or node.id in function.__code__.co_varnames:
            continue
        members, name, value = scope, node.id, visible[node.id]
        while _is_namespace(value) and isinstance(node := parents[node], ast.Attribute):
            members = members.setdefault(name, _Members())
            if not hasattr(value, node.attr):  # A branch that this GPU never takes may name anything.
                break
            name, value = node.attr, getattr(value, node.attr)
        else:
            members.setdefault(name, value)
    return scope


def _place_in_triton(value: Any) -> tuple[str, str] | None:
    name: str = getattr(value, "__name__", None) or getattr(value, "__tilec_builtin__", "").rpartition(".")[2]
    for module in ("triton" + each for each in _SEARCHED):
        if getattr(importlib.import_module(module.replace("triton", "tilec")), name, None) is value:
            return _MODULES_OF_TRITON.get(module, module), name
    return None


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: list[str] = []

    def reduce_function(self, function: Any, source: str, decorator: str, options: dict[str, Any]) -> Any:
        tree = ast.parse(source).body[0]
        assert isinstance(tree, ast.FunctionDef)
        lines = source.splitlines(keepends=True)
        source = "".join(lines[tree.lineno - 1 :])
        tree.decorator_list = []
        self.sources.append(source)
        flags = function.__code__.co_flags & __future__.annotations.compiler_flag
        return _function, (tree.name, source, flags, _scope_of(function, tree), decorator, options)

    def reducer_override(self, value: Any) -> Any:
        if getattr(value, "__module__", None) == __name__ and isinstance(value, types.FunctionType):
            return NotImplemented
        if isinstance(value, _Members):
            return _module, ("library", dict(value))
        if isinstance(value, types.ModuleType):
            name = value.__name__.replace("tilec", "triton")
            return _imported, (_MODULES_OF_TRITON.get(name, name),)
        if isinstance(value, tl.constexpr):
            return _made, ("constexpr", value.value)
        if isinstance(value, tl.pointer_type):
            return _made, ("pointer_type", value.element_ty)
        if isinstance(value, tl.dtype):
            return _made, ("dtype", value.name)
        if isinstance(value, enum.Enum) and isinstance(value, int):
            return int, (value.value,)
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return _named_tuple, (type(value).__name__, value._fields, tuple(value))
        if callable(value) and (place := _place_in_triton(value)):
            return _imported, place
        if isinstance(value, JITFunction):
            names = ["do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline"]
            return self.reduce_function(value.fn, value.src, "jit", {name: getattr(value, name) for name in names})
        if isinstance(value, ConstexprFunction):
            return self.reduce_function(value.fn, value.src, "constexpr_function", {})
        if isinstance(value, types.FunctionType) and not _is_importable(value):
            marks = {name: mark for name, mark in vars(value).items() if mark is True}
            return self.reduce_function(value, textwrap.dedent(inspect.getsource(value)), "", marks)
        return NotImplemented


def freeze(value: Any) -> tuple[bytes, list[str]]:
    """Gives bytes for `thaw`, and the text of every function in them."""
    file = io.BytesIO()
    pickler = _Pickler(file)
    pickler.dump(value)
    return file.getvalue(), pickler.sources


def thaw(data: bytes, compiler: str = "triton") -> Any:
    token = _compiler.set(compiler)
    try:
        return pickle.loads(data)
    finally:
        _compiler.reset(token)
