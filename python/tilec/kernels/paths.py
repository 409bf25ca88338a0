"""Paths into nested tuples, which is how Triton names the members of a tuple argument."""

from collections.abc import Callable
from typing import Any


def get_iterable_path(iterable: Any, path: tuple[int, ...]) -> Any:
    return get_iterable_path(iterable[path[0]], path[1:]) if path else iterable


def find_paths_if(value: Any, wanted: Callable[..., bool], path: tuple[int, ...] = ()) -> list[tuple[int, ...]]:
    if not isinstance(value, (list, tuple)):
        return [path] if wanted(path, value) else []
    return [found for index, item in enumerate(value) for found in find_paths_if(item, wanted, (*path, index))]
