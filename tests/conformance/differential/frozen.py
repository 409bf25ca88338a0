"""Pickles a kernel with all the source and constants that it reaches, so that it loads without its library.

It is pickled under tilec. It loads as a kernel of whichever compiler `import triton` gives.
"""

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

import torch

_SEARCHED = ["", ".language", ".language.math", ".language.extra.cuda", ".language.extra.libdevice"]
_MODULES_OF_TRITON = {"triton.language.extra.libdevice": "triton.language.extra.cuda.libdevice"}


def _imported(module, *attributes):
    return functools.reduce(getattr, attributes, importlib.import_module(module))


def _made(name, *arguments):
    return _imported("triton.language", name)(*arguments)


def _module(name, members):
    module = types.ModuleType(name)
    vars(module).update(members)
    return module


def _named_tuple(name, fields, values):
    return collections.namedtuple(name, fields)(*values)


def _function(name, source, flags, scope, decorator, options):
    path = f"{name}-{hashlib.sha256(source.encode()).hexdigest()[:8]}.py"
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    scope = {**scope, "__name__": "recorded"}
    exec(compile(source, path, "exec", flags, dont_inherit=True), scope)
    if decorator:
        scope[name] = _imported("triton", decorator)(scope[name], **options)
    return scope[name]


class _Members(dict):
    """Stands for a library's module or object, with only the attributes that a function reads."""


def _is_importable(value):
    """Whether it is the compiler's or Python's own, and so is there when a kernel is loaded."""
    name = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", None)
    return (name or "builtins").partition(".")[0] in {"tilec", "triton", "torch", *sys.stdlib_module_names}


def _is_namespace(value):
    if isinstance(value, (types.SimpleNamespace, enum.Enum, torch.finfo)):
        return True
    return not _is_importable(value) and not isinstance(value, (tuple, types.FunctionType))


def _scope_of(function, tree):
    """The names outside a function that its text uses, with their values."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    visible = {**function.__globals__, **{name: cell.cell_contents for name, cell in cells}}
    for name in (tree.name, *inspect.signature(function).parameters):
        visible.pop(name, None)
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    scope = {}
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


def _place_in_triton(value):
    name = getattr(value, "__name__", None) or getattr(value, "__tilec_builtin__", "").rpartition(".")[2]
    for module in ("triton" + each for each in _SEARCHED):
        if getattr(importlib.import_module(module), name, None) is value:
            return _MODULES_OF_TRITON.get(module, module), name
    return None


class _Pickler(pickle.Pickler):
    def __init__(self, file):
        super().__init__(file)
        self.sources = []

    def reduce_function(self, function, source, decorator=None, options=None):
        tree = ast.parse(source).body[0]
        lines = source.splitlines(keepends=True)
        source = "".join(lines[tree.lineno - 1 :])
        tree.decorator_list = []
        self.sources.append(source)
        flags = function.__code__.co_flags & __future__.annotations.compiler_flag
        return _function, (tree.name, source, flags, _scope_of(function, tree), decorator, options)

    def reducer_override(self, value):
        import tilec
        import tilec.language as tl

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
        if isinstance(value, tilec.JITFunction):
            names = ["do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline"]
            return self.reduce_function(value.fn, value.src, "jit", {name: getattr(value, name) for name in names})
        if isinstance(value, tilec.kernels.jit.ConstexprFunction):
            return self.reduce_function(
                value.fn, textwrap.dedent(inspect.getsource(value.fn)), "constexpr_function", {}
            )
        if isinstance(value, types.FunctionType) and not _is_importable(value):
            return self.reduce_function(value, textwrap.dedent(inspect.getsource(value)))
        return NotImplemented


def freeze(value):
    """Gives bytes for `pickle.loads`, and the text of every function in them."""
    file = io.BytesIO()
    pickler = _Pickler(file)
    pickler.dump(value)
    return file.getvalue(), pickler.sources
