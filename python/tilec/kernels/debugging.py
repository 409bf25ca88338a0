"""Shows a running kernel's values to Python, for its `print` and `breakpoint` on the CPU executor."""

from __future__ import annotations

import ast
import sys
import types
from typing import Any

import numpy as np

Operands = list[tuple[list[int], bytes]]
_CONVERSIONS = {"r": repr, "s": str, "a": ascii}


class ProgramId(tuple[int, ...]):
    """It can also be called with an axis, as `tl.program_id` is."""

    def __call__(self, axis: int) -> int:
        return self[axis]


def _formatted(value: Any, conversion: str, form: str) -> str:
    if conversion:
        return format(_CONVERSIONS[conversion](value), form)
    if form and isinstance(value, np.ndarray):
        return np.array2string(value, formatter={"all": lambda element: format(element, form)})
    return format(value, form) if form else str(value)


def _rebuilt(item: Any, operands: Operands) -> Any:
    if isinstance(item, tuple):
        return tuple(_rebuilt(each, operands) for each in item)
    if not isinstance(item, dict):
        return item
    if "operand" in item:
        shape, elements = operands[item["operand"]]
        return np.frombuffer(elements, item["dtype"]).reshape(shape)[()]
    if "parts" in item:
        parts = _rebuilt(item["parts"], operands)
        return "".join(part if isinstance(part, str) else _formatted(*part) for part in parts)
    return float(item["real"])


def _stop(place: tuple[str, int, str], variables: dict[str, Any], program_id: ProgramId, grid: ProgramId) -> None:
    """Calls `breakpoint` from a frame that stands at the kernel's line and has its variables."""
    path, line, name = place
    module = next(
        (each for each in list(sys.modules.values()) if getattr(each, "__dict__", {}).get("__file__") == path), None
    )
    queries = {"program_id": program_id, "num_programs": grid}
    scope = {**(vars(module) if module else {}), "np": np}
    scope["tl"] = types.SimpleNamespace(**{**getattr(scope.get("tl"), "__dict__", {}), **queries})
    variables = {**queries, **variables}
    # The jump back makes a debugger stop on this line, and not as the frame returns.
    tree = ast.parse(f"def {name}({', '.join(variables)}):\n    for () in [(breakpoint(),)[:0]]: pass")
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            vars(node).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    exec(compile(tree, path, "exec"), scope)
    scope[name](**variables)


def inspect(text: str, operands: Operands, program_id: tuple[int, ...], grid: tuple[int, ...]) -> None:
    """`text` is the literal that src/frontend/debugging.cpp writes."""
    function, positional, keywords = ast.literal_eval(text)
    values = {name: _rebuilt(value, operands) for name, value in keywords.items()}
    if function == "print":
        print(*_rebuilt(positional, operands), **values)
    else:
        _stop(positional, values, ProgramId(program_id), ProgramId(grid))
