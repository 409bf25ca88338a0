"""Imports only those definitions of a module that are asked for, and what they use.

A tutorial's benchmarks then do not run, and vLLM and SGLang need neither their native code nor their dependencies.
"""

import __future__

import ast
import importlib
import sys
import traceback
import types
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


def _statements(body):
    """Splits imports, so that each names one thing."""
    for node in body:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            yield from (ast.copy_location(type(node)(**{**vars(node), "names": [each]}), node) for each in node.names)
        else:
            yield node


def _names_bound(node):
    if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _names_bound(child)


def _is_for_scripts_or_checkers(node):
    return isinstance(node, ast.If) and ast.unparse(node.test) in ("__name__ == '__main__'", "TYPE_CHECKING")


def fill_on_demand(module, path, replacements):
    """A name's first use runs the top-level statements that bind it. One that fails leaves it unbound."""
    pending, done = {}, set()
    for node in _statements(ast.parse(Path(path).read_text()).body):
        for name in () if _is_for_scripts_or_checkers(node) else _names_bound(node):
            pending.setdefault(name, []).append(node)
    for name in replacements.keys() & pending.keys():
        del pending[name]
        setattr(module, name, replacements[name])

    def define(name):
        for node in pending.pop(name, []):
            if node in done:
                continue
            done.add(node)
            for used in ast.walk(node):
                if isinstance(used, ast.Name):
                    define(used.id)
            code = compile(ast.Module([node], []), path, "exec", __future__.annotations.compiler_flag)
            try:
                exec(code, vars(module))
            except Exception as error:
                print(f"{path}:{node.lineno} is left out: {error!r}", file=sys.stderr)

    def attribute(name):
        if name in replacements:
            return replacements[name]
        if "__getattr__" in pending and name not in pending:  # The module has its own way to answer.
            define("__getattr__")
            return getattr(module, name)
        define(name)
        if name not in vars(module):
            raise AttributeError(f"{name} cannot be had from {path}")
        return vars(module)[name]

    module.__getattr__ = attribute
    return module


def excerpt_of_script(path):
    module = types.ModuleType("script")
    return fill_on_demand(module, str(path), {})


class _Finder:
    def __init__(self, package, replacements):
        self.package = package
        self.replacements = replacements

    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] != self.package or not (found := PathFinder.find_spec(name, path)):
            return None
        spec = ModuleSpec(name, self if found.origin else None, origin=found.origin)
        spec.submodule_search_locations = found.submodule_search_locations
        return spec

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        module.__file__ = module.__spec__.origin
        fill_on_demand(module, module.__file__, self.replacements)


def import_excerpts(package, replacements):
    """Gives a function that imports modules of `package`. In each, `replacements` stand in for the names they have."""
    sys.meta_path.insert(0, _Finder(package, replacements))
    return lambda name: importlib.import_module(f"{package}.{name}")


def run_each(functions):
    """One that fails, as after a change in its library, does not stop the others."""
    for function in functions:
        try:
            function()
        except Exception:
            traceback.print_exc(limit=-2)
