"""Immutable records of tensors and constexprs, with jit methods."""

from __future__ import annotations

from . import _values
from ._semantic import call_with_semantic
from ._values import constexpr

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BUILDING = "__building__"


def _as_value(value: Any) -> Any:
    """Wraps whatever is not yet one of the language's values."""
    if isinstance(value, tuple):
        items = [_as_value(item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else _values.tuple(items)
    is_value = isinstance(value, _values.base_value) or hasattr(value, "__tilec_fields__")
    return value if is_value else constexpr(value)


def _assign_fields(self: Any, *args: Any, **kwargs: Any) -> None:
    """The constructor of an aggregate that defines none."""
    name, fields = type(self).__name__, self.__tilec_fields__
    given = dict(zip(fields, args, strict=False))
    if len(args) > len(fields) or given.keys() & kwargs.keys():
        raise TypeError(f"{name} was given too many values for its fields, {', '.join(fields)}")
    for field, value in {**given, **kwargs}.items():
        setattr(self, field, value)


def _set_field(self: Any, name: str, value: Any) -> None:
    if _BUILDING not in self.__dict__:
        raise AttributeError(f"cannot assign to field {name!r} on immutable aggregate {type(self).__name__}")
    if name not in self.__tilec_fields__:
        raise AttributeError(f"{type(self).__name__} has no field {name!r}")
    self.__dict__[name] = _as_value(value)


def from_fields(cls: Any, values: dict[str, Any]) -> Any:
    """An instance with these fields, made without its constructor."""
    instance = object.__new__(cls)
    instance.__dict__.update((name, _as_value(value)) for name, value in values.items())
    return instance


def aggregate(cls: Any) -> Any:
    """Makes a class whose annotated fields kernels can carry around. Its methods may be jit functions."""
    fields: dict[str, bool] = {}
    for base in reversed(cls.__bases__):
        if base not in (object, _values.base_value) and not hasattr(base, "__tilec_fields__"):
            raise TypeError(f"Aggregates can only inherit from other aggregates, and {base.__name__} is not one")
        fields.update(getattr(base, "__tilec_fields__", {}))
    for name, annotation in cls.__annotations__.items():
        fields[name] = annotation is constexpr or (isinstance(annotation, str) and "constexpr" in annotation)
    initialize = cls.__dict__.get("__init__") or getattr(cls, "__tilec_init__", _assign_fields)

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        is_outermost = _BUILDING not in self.__dict__
        self.__dict__[_BUILDING] = True
        call_with_semantic(initialize, (self, *args), kwargs)
        if not is_outermost:
            return
        for name in fields:
            if not hasattr(self, name):
                raise TypeError(f"{cls.__name__} is missing its field {name!r}")
            setattr(self, name, getattr(self, name))
        del self.__dict__[_BUILDING]

    cls.__tilec_fields__ = fields
    cls.__tilec_init__ = staticmethod(initialize)
    cls.__init__ = __init__
    cls.__setattr__ = _set_field
    return cls


def aggregate_replace(instance: Any, **changes: Any) -> Any:
    """A copy of an aggregate with some fields changed."""
    fields = getattr(type(instance), "__tilec_fields__", None)
    if fields is None:
        raise TypeError(f"aggregate_replace expects an aggregate instance, got {instance!r}")
    for name in changes.keys() - fields.keys():
        raise TypeError(f"{type(instance).__name__} has no field {name!r}")
    return from_fields(type(instance), {**instance.__dict__, **changes})


aggregate_replace.__dict__["__tilec_builtin__"] = "aggregate_replace"
