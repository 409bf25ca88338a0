"""Compile-time and run-time values, as Python code sees them."""

from __future__ import annotations

import _operator
import _thread
import builtins

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any, TypeVar

    F = TypeVar("F", bound=Callable[..., Any])

_compilation = _thread._local()
"""While a kernel being compiled has called into Python, `reenter` is the way back into the compiler."""

_ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor"]
_COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
_UNARY = ["neg", "pos", "invert"]


def ask_compiler(action: str, subject: Any, args: Iterable[Any], kwargs: dict[str, Any]) -> Any:
    """Has the compiler "call" a function, "apply" an operator or find an "attribute". Gives a tuple of the result."""
    reenter = getattr(_compilation, "reenter", None)
    if reenter is None:
        what = getattr(subject, "__name__", subject)
        raise ValueError(f"{what} works only inside a kernel. Did you forget to add @triton.jit?")
    kwargs = {name: value for name, value in kwargs.items() if name not in ("_semantic", "_generator", "_builder")}
    return reenter(action, subject, builtins.tuple(args), kwargs)


def library_function(declaration: F, path: str | None = None) -> F:
    """Makes a member of the library, which the compiler implements, from its signature and docstring."""

    def function(*args: Any, **kwargs: Any) -> Any:
        return ask_compiler("call", function, args, kwargs)[0]

    function.__name__ = function.__qualname__ = declaration.__name__ if path is None else path.rpartition(".")[2]
    function.__module__ = declaration.__module__
    function.__doc__ = declaration.__doc__
    function.__dict__.update(
        __wrapped__=declaration, __triton_builtin__=True, __tilec_builtin__=path or declaration.__name__
    )
    return function  # type: ignore[return-value]


def library_function_in(module: str) -> Callable[[F], F]:
    return lambda declaration: library_function(declaration, f"{module}.{declaration.__name__}")


class base_type:
    """What every type derives from."""


class constexpr_type(base_type):
    """The type of one compile-time value."""

    __tilec_builtin__ = "constexpr_type"

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, constexpr_type) and bool(self.value == other.value)

    def __hash__(self) -> int:
        return hash(self.value)


class base_value:
    """What every value of the language derives from."""


class constexpr(base_value):
    """A value that is known when the kernel is compiled. As an annotation, it makes a parameter or a name one."""

    __tilec_builtin__ = "constexpr"

    def __init__(self, value: Any) -> None:
        self.value: Any = value.value if isinstance(value, constexpr) else value

    def __class_getitem__(cls, item: object) -> Any:
        return cls

    @property
    def type(self) -> Any:
        return constexpr_type(self.value)

    def __repr__(self) -> str:
        return f"constexpr[{self.value}]"

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return _operator.index(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __iter__(self) -> Iterator[Any]:
        yield from self.value

    def __getitem__(self, index: Any) -> Any:
        return self.value[_unwrap_if_constexpr(index)]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value(*args, **kwargs)

    def logical_and(self, other: Any) -> constexpr:
        return constexpr(self.value and _unwrap_if_constexpr(other))

    def logical_or(self, other: Any) -> constexpr:
        return constexpr(self.value or _unwrap_if_constexpr(other))


class _RunTimeValue(base_value):
    """Python sees one only when a kernel passes it to code that is not a jit function."""

    def __init__(self, handle: object) -> None:
        self.handle = handle

    def __init_subclass__(cls) -> None:
        """Its own subclasses declare their methods for editors to show, and the compiler implements them."""
        for name, declaration in list(vars(cls).items()):
            if cls.__module__ == __name__ and not name.startswith("_"):
                setattr(cls, name, _compiled_method(declaration))

    def __getattr__(self, name: str) -> Any:
        found = () if name.startswith("_") else ask_compiler("attribute", name, (self,), {})
        if not found:
            raise AttributeError(f"a {type(self).__name__} has no attribute {name!r}")
        return found[0]


def _compiled_method(declaration: Any) -> Any:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return self.__getattr__(declaration.__name__)(*args, **kwargs)

    method.__name__, method.__qualname__ = declaration.__name__, declaration.__qualname__
    method.__dict__["__wrapped__"] = declaration
    return method


class tensor(_RunTimeValue):
    """A run-time scalar or tile.

    It has the operators, `dtype`, `shape`, `numel`, `type`, `T` and `to`, and each function of the library that takes
    a tensor first is also its method.
    """

    __tilec_builtin__ = "tensor"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # A tensor's bound methods reach Python as tensors too.
        return ask_compiler("call", self, args, kwargs)[0]

    def __bool__(self) -> bool:
        raise TypeError("a run-time value has no truth while the kernel is being compiled")

    def __hash__(self) -> int:
        return id(self)

    # Each is the library's function of the same name, and `to` is `cast`.

    def abs(self) -> tensor: ...
    def advance(self, offsets: Any) -> Any: ...
    def argmax(self, axis: Any, tie_break_left: bool = True, keep_dims: bool = False) -> tensor: ...
    def argmin(self, axis: Any, tie_break_left: bool = True, keep_dims: bool = False) -> tensor: ...
    def associative_scan(self, axis: Any, combine_fn: Any, reverse: bool = False) -> Any: ...
    def atomic_add(self, val: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> tensor: ...
    def atomic_and(self, val: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> tensor: ...
    def atomic_cas(self, cmp: Any, val: Any, sem: Any = None, scope: Any = None) -> tensor: ...
    def atomic_max(self, val: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> tensor: ...
    def atomic_min(self, val: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> tensor: ...
    def atomic_or(self, val: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> tensor: ...
    def atomic_xchg(self, val: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> tensor: ...
    def atomic_xor(self, val: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> tensor: ...
    def broadcast_to(self, *shape: Any) -> tensor: ...
    def cast(self, dtype: Any, fp_downcast_rounding: Any = None, bitcast: bool = False) -> tensor: ...
    def cdiv(self, div: Any) -> tensor: ...
    def ceil(self) -> tensor: ...
    def cos(self) -> tensor: ...
    def cumprod(self, axis: Any = 0, reverse: bool = False, dtype: Any = None) -> tensor: ...
    def cumsum(self, axis: Any = 0, reverse: bool = False, dtype: Any = None) -> tensor: ...
    def erf(self) -> tensor: ...
    def exp(self) -> tensor: ...
    def exp2(self) -> tensor: ...
    def expand_dims(self, axis: Any) -> tensor: ...
    def flip(self, dim: Any = None) -> tensor: ...
    def floor(self) -> tensor: ...
    def gather(self, index: Any, axis: Any) -> tensor: ...
    def histogram(self, num_bins: Any, mask: Any = None) -> tensor: ...
    def item(self) -> tensor: ...
    def log(self) -> tensor: ...
    def log2(self) -> tensor: ...
    def max(
        self,
        axis: Any = None,
        return_indices: bool = False,
        return_indices_tie_break_left: bool = True,
        keep_dims: bool = False,
    ) -> Any: ...
    def min(
        self,
        axis: Any = None,
        return_indices: bool = False,
        return_indices_tie_break_left: bool = True,
        keep_dims: bool = False,
    ) -> Any: ...
    def permute(self, *dims: Any) -> tensor: ...
    def ravel(self, can_reorder: bool = False) -> tensor: ...
    def reduce(self, axis: Any, combine_fn: Any, keep_dims: bool = False) -> Any: ...
    def reduce_or(self, axis: Any, keep_dims: bool = False) -> tensor: ...
    def reshape(self, *shape: Any, can_reorder: bool = False) -> tensor: ...
    def rsqrt(self) -> tensor: ...
    def sigmoid(self) -> tensor: ...
    def sin(self) -> tensor: ...
    def softmax(self, dim: Any = None, keep_dims: bool = False, ieee_rounding: bool = False) -> tensor: ...
    def sort(self, dim: Any = None, descending: bool = False) -> tensor: ...
    def split(self) -> Any: ...
    def sqrt(self) -> tensor: ...
    def sqrt_rn(self) -> tensor: ...
    def squeeze(self, dim: Any) -> tensor: ...
    def store(
        self,
        value: Any,
        mask: Any = None,
        boundary_check: Any = (),
        cache_modifier: str = "",
        eviction_policy: str = "",
    ) -> Any: ...
    def sum(self, axis: Any = None, keep_dims: bool = False, dtype: Any = None) -> tensor: ...
    def to(self, dtype: Any, fp_downcast_rounding: Any = None, bitcast: bool = False) -> tensor: ...
    def topk(self, k: Any, dim: Any = None, descending: bool = True) -> tensor: ...
    def trans(self, *dims: Any) -> tensor: ...
    def unsqueeze(self, dim: Any) -> tensor: ...
    def view(self, *shape: Any) -> tensor: ...
    def xor_sum(self, axis: Any = None, keep_dims: bool = False) -> tensor: ...


class tensor_descriptor(_RunTimeValue):
    """A tensor in global memory that is read and written a block at a time. See `make_tensor_descriptor`.

    It also has `shape`, `strides`, `block_shape` and `dtype`.
    """

    __tilec_builtin__ = "tensor_descriptor"

    def load(self, offsets: Any) -> tensor: ...
    def store(self, offsets: Any, value: Any) -> Any: ...
    def gather(self, x_offsets: Any, y_offset: Any) -> tensor: ...
    def scatter(self, value: Any, x_offsets: Any, y_offset: Any) -> Any: ...
    def atomic_add(self, offsets: Any, value: Any) -> Any: ...
    def atomic_and(self, offsets: Any, value: Any) -> Any: ...
    def atomic_max(self, offsets: Any, value: Any) -> Any: ...
    def atomic_min(self, offsets: Any, value: Any) -> Any: ...
    def atomic_or(self, offsets: Any, value: Any) -> Any: ...
    def atomic_xor(self, offsets: Any, value: Any) -> Any: ...


class const:
    """As a parameter's annotation, forbids storing through the pointer."""

    __tilec_builtin__ = "const"


class tuple(builtins.tuple, base_value):  # type: ignore[type-arg]
    """A tuple of the language's values."""

    __tilec_builtin__ = "tuple"

    def __new__(cls, args: Iterable[Any], type: object = None) -> tuple:
        return super().__new__(cls, args)

    @property
    def values(self) -> list[Any]:
        return list(self)


def _unwrap_if_constexpr(value: Any) -> Any:
    if isinstance(value, constexpr):
        return value.value
    if type(value) in (list, builtins.tuple, tuple):
        return type(value)([_unwrap_if_constexpr(item) for item in value])
    return value


def _define_operator(name: str, method: str, is_reflected: bool) -> None:
    function = getattr(_operator, f"{name}_" if name in ("and", "or") else name, None)

    def fold(*operands: Any) -> Any:
        if any(isinstance(operand, tensor) for operand in operands):
            return NotImplemented
        values = [_unwrap_if_constexpr(operand) for operand in operands]
        return constexpr(function(*(values[::-1] if is_reflected else values)))  # type: ignore[misc]

    def emit(*operands: Any, **_: Any) -> Any:
        return ask_compiler("apply", name, operands[::-1] if is_reflected else operands, {})[0]

    if name != "getitem":
        setattr(constexpr, method, fold)
    setattr(tensor, method, emit)


for _name in _ARITHMETIC + _COMPARISONS + _UNARY + ["getitem"]:
    _define_operator(_name, f"__{_name}__", False)
for _name in _ARITHMETIC:
    _define_operator(_name, f"__r{_name}__", True)
