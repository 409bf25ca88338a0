"""Python functions whose source the compiler reads."""

from __future__ import annotations

from functools import cached_property
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from tilec._core import launch as core
from tilec.errors import CompilationError
from tilec.kernels import source
from tilec.kernels.constexpr import ConstexprFunction

if TYPE_CHECKING:
    import ast
    import inspect


class JITCallable:
    """A Python function whose source the compiler reads. Making one never parses, and never fails."""

    __tilec_jit__ = True
    __name__: str
    fn: Any

    def __init__(self, fn: Any) -> None:
        while hasattr(fn, "__wrapped__") or isinstance(fn, JITCallable):
            fn = fn.fn if isinstance(fn, JITCallable) else fn.__wrapped__
        if not isinstance(fn, FunctionType):
            raise TypeError(f"@jit takes a function, got {fn!r}")
        self.fn = fn
        self.hash: str | None = None
        self.file_name = fn.__code__.co_filename
        self.starting_line_number = fn.__code__.co_firstlineno
        self._lines = source.lines_of_file(fn)
        self._replaced_src: str | None = None
        self._was_read = False
        self.__doc__ = fn.__doc__
        self.__name__ = fn.__name__
        self.__qualname__ = fn.__qualname__
        self.__globals__ = fn.__globals__
        self.__module__ = fn.__module__

    def _source(self) -> tuple[str, int, str]:
        """For the compiler: the path, a line number, and the text from there, which may run on past the function."""
        self._was_read = True
        if self._replaced_src is not None:
            return self.file_name, self.def_file_line_number, self._replaced_src
        first = self.fn.__code__.co_firstlineno
        lines = self._known_lines()
        return self.fn.__code__.co_filename, first, "".join(lines[first - 1 : source.line_after(self.fn, lines)])

    def _known_lines(self) -> list[str]:
        # Code that generates a kernel may register its text only after running it.
        self._lines = self._lines or source.lines_of_file(self.fn)
        if not self._lines:
            raise CompilationError(
                f"the source of {self.__name__} cannot be found, since it came from {self.fn.__code__.co_filename}\n"
                "  help: define @jit functions in a Python file or a notebook"
            )
        return self._lines

    def _decorator_lines(self) -> int:
        lines = self._lines[self.starting_line_number - 1 :]
        return next((index for index, line in enumerate(lines) if line.split()[:1] == ["def"]), 0)

    @cached_property
    def def_file_line_number(self) -> int:
        """With `file_name`, where diagnostics place a source that has been replaced."""
        return self.starting_line_number + self._decorator_lines()

    @cached_property
    def def_file_col_number(self) -> int:
        return self.raw_src[self._decorator_lines()].index("def") + 1

    @cached_property
    def raw_src(self) -> list[str]:
        return source.definition_block(self._known_lines(), self.starting_line_number)

    @property
    def src(self) -> str:
        """The function's text, without indentation or decorators."""
        if self._replaced_src is not None:
            return self._replaced_src
        lines = self.raw_src[self._decorator_lines() :]
        indent = lines[0][: len(lines[0]) - len(lines[0].lstrip())]
        return "".join(line.removeprefix(indent) for line in lines)

    @src.setter
    def src(self, text: str) -> None:
        self._unsafe_update_src(text)

    _src = src

    def _unsafe_update_src(self, new_src: str) -> None:
        """Replaces the text that is compiled. Kernels that used the old text, as a callee too, compile again."""
        self._replaced_src = new_src
        self.hash = None
        if self._was_read:
            core.invalidate_all()

    @cached_property
    def signature(self) -> inspect.Signature:
        import inspect

        return inspect.signature(self.fn)

    def parse(self) -> ast.Module:
        import ast

        return ast.parse(self.src)

    def get_capture_scope(self) -> dict[str, Any]:
        import inspect

        return {**self.__globals__, **inspect.getclosurevars(self.fn).nonlocals}

    @property
    def cache_key(self) -> str:
        """A hash of this function's text and of the functions and constants it reaches, for libraries' own caches."""
        if self.hash is None:
            self.hash = _source_key(self)
        return self.hash

    def __reduce__(self) -> str:
        """Pickled by name and never copied, as a function is."""
        return self.__qualname__


def _is_def(function: object) -> bool:
    return isinstance(function, FunctionType) and function.__name__ != "<lambda>"


def _value_of(node: ast.AST, scope: dict[str, Any]) -> Any:
    """What a name or a module's attribute stands for, or None."""
    import ast

    if isinstance(node, ast.Name):
        return scope.get(node.id)
    if isinstance(node, ast.Attribute) and isinstance(owner := _value_of(node.value, scope), ModuleType):
        return vars(owner).get(node.attr)
    return None


def _source_key(root: JITCallable) -> str:
    """tilec's own cache of kernels goes by their tile IR instead."""
    import ast
    import hashlib

    from tilec.language import constexpr, dtype

    texts: list[str] = []
    reached = {root.fn}
    pending = [root]

    def add(value: Any) -> None:
        if isinstance(value, constexpr):
            add(value.value)
        elif isinstance(value, tuple):
            for item in value:
                add(item)
        elif isinstance(value, (bool, int, float, str, dtype)):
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
