"""Z3, where it is installed, for what ranges cannot decide."""

from __future__ import annotations

import functools
import importlib.util

TIMEOUT_MS = 2000


@functools.cache
def is_available() -> bool:
    return importlib.util.find_spec("z3") is not None


@functools.lru_cache(maxsize=256)
def solve(script: str) -> tuple[bool | None, dict[str, int]]:
    """Whether the SMT-LIB script is satisfiable, or None if that is unknown, and the integers of a model."""
    if not is_available():
        return None, {}
    import z3

    solver = z3.Solver(ctx=z3.Context())
    solver.set(timeout=TIMEOUT_MS)
    solver.from_string(script)
    answer = solver.check()
    if answer != z3.sat:
        return (False if answer == z3.unsat else None), {}
    model = solver.model()
    values = {name.name(): model[name].as_long() for name in model if z3.is_int_value(model[name])}
    return True, {name: value for name, value in values.items() if abs(value) < 1 << 63}
