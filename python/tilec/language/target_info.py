"""Questions about the target, answered at compile time. Outside a kernel they are about the current device."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _answered_by_compiler(function: Any) -> Any:
    function.__tilec_builtin__ = f"target_info.{function.__name__}"
    return function


def current_target() -> Any:
    from tilec import driver

    return driver.active.get_current_target()


@_answered_by_compiler
def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    return bool(current_target().arch >= major * 10 + minor)


@_answered_by_compiler
def is_cuda() -> bool:
    return True


@_answered_by_compiler
def is_hip() -> bool:
    return False


@_answered_by_compiler
def is_hip_cdna3() -> bool:
    return False


@_answered_by_compiler
def is_hip_cdna4() -> bool:
    return False


@_answered_by_compiler
def is_hip_gfx1250() -> bool:
    return False
