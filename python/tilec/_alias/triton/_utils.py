"""The helpers that Triton keeps in `triton._utils`."""

from tilec.kernels.paths import find_paths_if, get_iterable_path

__all__ = ["find_paths_if", "get_iterable_path"]
