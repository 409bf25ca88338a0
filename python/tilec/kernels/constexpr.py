"""Plain Python functions that kernels may call while they compile."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _unwrapped(value: Any) -> Any:
    return value.value if type(value).__name__ == "constexpr" else value


class ConstexprFunction:
    """A function that gets its `tl.constexpr` arguments unwrapped, whether a kernel or the host calls it."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        functools.update_wrapper(self, fn)
        self.fn = fn

    @property
    def src(self) -> str:
        """The function's text, without indentation or decorators."""
        import inspect
        import re
        import textwrap

        return (
            "def " + re.split(r"^def ", textwrap.dedent(inspect.getsource(self.fn)), maxsplit=1, flags=re.MULTILINE)[1]
        )

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, _semantic: object = None, **kwargs: Any) -> Any:
        return self.fn(*map(_unwrapped, args), **{name: _unwrapped(value) for name, value in kwargs.items()})


def constexpr_function(fn: Callable[..., Any]) -> ConstexprFunction:
    """Marks a function as one that kernels call at compile time, on constexprs."""
    return ConstexprFunction(fn)


def must_use_result(fn: _Function, message: object = True) -> _Function:
    """Records that callers should not drop the function's result."""
    if isinstance(fn, str):
        return lambda function: must_use_result(function, fn)
    fn._must_use_result = message  # type: ignore[attr-defined]
    return fn


def cdiv(x: Any, y: Any) -> Any:
    """`x / y`, rounded up."""
    quotient = (x + y - 1) // y
    return quotient if type(quotient) is int else _unwrapped(quotient)


def next_power_of_2(n: Any) -> int:
    """The smallest power of 2 that is at least `n`, or 0 if `n` is not positive."""
    count = int(_unwrapped(n))
    return 1 << (count - 1).bit_length() if count > 0 else 0


# The compiler has its own forms of these, which also take run-time values.
vars(cdiv).update(__tilec_builtin__="cdiv", fn=cdiv)
vars(next_power_of_2).update(__tilec_builtin__="next_power_of_2", fn=next_power_of_2)
