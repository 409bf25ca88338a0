"""Thread-level kernels: the same language, written for one thread whose values are scalars. See docs/simt.md."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, overload

from tilec.kernels.jit import JITFunction
from tilec.kernels.options import Options, small_integer
from tilec.language._values import library_function_in

__all__ = [
    "ThreadFunction", "allreduce_max", "allreduce_min", "allreduce_sum", "ballot", "jit", "lane_id", "num_threads",
    "shared", "shuffle", "shuffle_down", "shuffle_up", "shuffle_xor", "syncthreads", "syncwarp", "thread_id",
    "vote_all", "vote_any", "warp_id",
]  # fmt: skip

T = TypeVar("T")

_builtin = library_function_in("simt")


class ThreadFunction(JITFunction[T]):
    """A kernel that each thread of a block runs by itself. Its launch takes `num_threads`, from 1 to 1024."""

    _option_names = (*Options._fields, "num_threads")

    def _num_threads(self, given: dict[str, Any], options: Options) -> int:
        count = getattr(given.get("num_threads"), "value", given.get("num_threads"))
        return small_integer("num_threads", 32 * options.num_warps if count is None else count)


@overload
def jit(fn: T) -> ThreadFunction[T]: ...
@overload
def jit(**options: Any) -> Callable[[T], ThreadFunction[T]]: ...
def jit(fn: Any = None, **options: Any) -> Any:
    """Makes a function a thread-level kernel. The options are those of `tilec.jit`."""
    if fn is None:
        return lambda function: ThreadFunction(function, **options)
    return ThreadFunction(fn, **options)


@_builtin
def thread_id() -> Any:
    """This thread's number in its block."""


@_builtin
def lane_id() -> Any:
    """`thread_id() % 32`"""


@_builtin
def warp_id() -> Any:
    """`thread_id() // 32`"""


@_builtin
def num_threads() -> Any:
    """The size of the block, as a constexpr."""


@_builtin
def shared(dtype: Any, n: Any) -> Any:
    """A pointer to `n` elements that the block shares, for `tl.load`, `tl.store` and the atomics. They start unset."""


@_builtin
def syncthreads() -> None:
    """Waits for every thread of the block, and orders their memory accesses."""


@_builtin
def syncwarp(mask: Any = None) -> None:
    """The same for one warp. Here and below, `mask` has a bit for each lane that makes the call; by default all do."""


@_builtin
def shuffle(value: Any, lane: Any, width: Any = 32, mask: Any = None) -> Any:
    """The `value` of lane `lane % width`, in this thread's segment of `width` lanes."""


@_builtin
def shuffle_up(value: Any, delta: Any, width: Any = 32, mask: Any = None) -> Any:
    """The `value` of the lane `delta` below, or this thread's own if that is outside its segment."""


@_builtin
def shuffle_down(value: Any, delta: Any, width: Any = 32, mask: Any = None) -> Any:
    """The `value` of the lane `delta` above, or this thread's own if that is outside its segment."""


@_builtin
def shuffle_xor(value: Any, lane_mask: Any, width: Any = 32, mask: Any = None) -> Any:
    """The `value` of lane `lane_id() ^ lane_mask`, or this thread's own if that is in a later segment."""


@_builtin
def ballot(condition: Any, mask: Any = None) -> Any:
    """A uint32 with a bit for each lane whose condition holds."""


@_builtin
def vote_all(condition: Any, mask: Any = None) -> Any:
    """Whether the condition holds in every lane."""


@_builtin
def vote_any(condition: Any, mask: Any = None) -> Any:
    """Whether the condition holds in some lane."""


@_builtin
def allreduce_sum(
    value: Any, *, threads: Any, scale: Any = 1, thread_offset: Any = 0, scratch: Any = None, scratch_offset: Any = 0
) -> Any:
    """Gives each thread the sum over its group. Every thread of the block must make the call.

    With u = thread_id() - thread_offset, a group is the threads that share both u // threads and u % scale. Threads
    before the offset, or after the last whole group, get their own value back. `scratch` is an array from `shared` of
    the value's type, used from `scratch_offset` on; without it the compiler allocates what is needed.
    """


@_builtin
def allreduce_max(
    value: Any, *, threads: Any, scale: Any = 1, thread_offset: Any = 0, scratch: Any = None, scratch_offset: Any = 0
) -> Any:
    """As `allreduce_sum`, for the greatest value. Like `tl.max`, it ignores NaNs."""


@_builtin
def allreduce_min(
    value: Any, *, threads: Any, scale: Any = 1, thread_offset: Any = 0, scratch: Any = None, scratch_offset: Any = 0
) -> Any:
    """As `allreduce_sum`, for the least value. Like `tl.min`, it ignores NaNs."""
