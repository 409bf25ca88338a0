"""Compiling for a signature, ahead of any launch, by way of arguments that specialise to just what it says."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

from tilec._core import runtime as core
from tilec.devices import GPUTarget, get_device
from tilec.errors import ArgumentError, LaunchError
from tilec.kernels.compiled import CompiledKernel
from tilec.kernels.options import Options
from tilec.kernels.parameters import KernelParam, signature_text
from tilec.kernels.signature import DIVISIBLE, NEGATIVE, ASTSource, Path
from tilec.memory.kinds import type_canonicalisation_dict


def _finish_now(kernel: CompiledKernel) -> None:
    kernel._executable.prepare(in_parallel=True)


class Style(NamedTuple):
    """What a caller of `compile` knows of the launches to come."""

    guesses: bool = False
    """Compiles for tensors that do not overlap and integers that are not negative. Any other launch compiles again."""
    is_standalone: bool = False
    """Another launcher will start the cubin, with the signature's parameters and nothing else."""
    finish: Callable[[CompiledKernel], object] = _finish_now
    """Takes the kernel on from tile IR."""


style: ContextVar[Style] = ContextVar("style", default=Style())  # noqa: B039


class _Pointer:
    def __init__(self, dtype: str, address: int) -> None:
        self.dtype = dtype
        self._address = address

    def data_ptr(self) -> int:
        return self._address


class _Descriptor:
    padding = "zero"

    def __init__(self, dtype: str, block: list[int]) -> None:
        self.base = _Pointer(dtype, 0)
        self.shape = self.block_shape = block
        self.strides = [16] * (len(block) - 1) + [1]


def _stand_in(source: ASTSource, path: Path, kind: Any, guesses: bool) -> Any:
    if path in source.constants:
        return source.constants[path]
    if isinstance(kind, (tuple, list)):
        members = [_stand_in(source, (*path, index), member, guesses) for index, member in enumerate(kind)]
        return type(kind)(*members) if hasattr(kind, "_fields") else tuple(members)

    if kind.startswith("tensordesc<"):
        dtype, _, sides = kind.removeprefix("tensordesc<").partition("[")
        return _Descriptor(dtype, [int(side) for side in sides.partition("]")[0].split(",")])
    kind = signature_text(kind)
    dtype = kind.lstrip("*").removeprefix("k")
    if dtype not in type_canonicalisation_dict:
        problem = "has no value in `constexprs`" if kind == "constexpr" else f"has the unknown type {kind!r}"
        raise ArgumentError(f"parameter `{source.fn.arg_names[path[0]]}` of {source.name} {problem}")
    known = dict(source.attrs.get(path, ()))
    is_divisible = known.get(DIVISIBLE[0], 1) % 16 == 0
    if kind.startswith("*"):
        return _Pointer(dtype, 0 if is_divisible else 8)
    if kind == "u1":
        return False
    if kind[0] in "fb":
        return 0.0
    size = {"i64": 1 << 36, "u64": 1 << 63}.get(kind, 16) | (not is_divisible)
    return size if kind == "u64" or (guesses and NEGATIVE[0] not in known) else -size


def stand_ins(source: ASTSource, guesses: bool) -> dict[str, Any]:
    """An argument for each parameter. Unless it `guesses`, integers are negative, so nothing is assumed of them."""
    if unknown := [name for name in source.signature if name not in source.fn.arg_names]:
        raise ArgumentError(f"the signature names `{unknown[0]}`, which is not a parameter of {source.name}")
    arguments = {}
    for parameter in source.fn.params:
        path, kind = (parameter.num,), source.signature.get(parameter.name, "constexpr")
        is_default = kind == "constexpr" and path not in source.constants and parameter.has_default
        arguments[parameter.name] = parameter.default if is_default else _stand_in(source, path, kind, guesses)
    return arguments


def _twin(source: ASTSource) -> Any:
    """A copy of the function whose annotations are the signature."""
    original = source.fn
    kind: Any = type(original)
    twin = kind.__new__(kind)
    vars(twin).update({name: value for name, value in vars(original).items() if name != "_dispatcher"})
    twin.params = []
    for parameter in original.params:
        kind = (
            "constexpr" if (parameter.num,) in source.constants else source.signature.get(parameter.name, "constexpr")
        )
        annotation = signature_text(kind) if isinstance(kind, str) else ""
        twin.params.append(KernelParam(parameter.num, parameter.name, "positional", annotation))
    return twin


def supports_target(target: GPUTarget) -> bool:
    """The CPU executor and the simulator take kernels that were written for a "cpu" target too."""
    return target.backend == "cuda" or (target.backend == "cpu" and get_device() != "cuda")


def _capability_of(target: GPUTarget | None) -> int:
    """0 stands for the selected device."""
    if target is not None and not supports_target(target):
        raise ValueError(f"tilec compiles for NVIDIA GPUs, not for {target.backend}")
    if target is None or target.backend == "cpu":
        return 0
    arch = core.capability_to_compile_for(target.arch) if isinstance(target.arch, int) else target.arch
    return core.overridden_architecture() or core.parse_architecture(str(arch))


def launch_options(options: Any) -> dict[str, Any]:
    """Those that tilec reads, from a mapping or from an object. As in Triton, other names are dropped."""
    given = options or {} if options is None or isinstance(options, Mapping) else vars(options)
    return {name: value for name, value in given.items() if name in (*Options._fields, "num_threads")}


def to_tile_ir(source: ASTSource, target: GPUTarget | None, options: Any, how: Style) -> CompiledKernel:
    if how.is_standalone and (names := [name for name, kind in source.signature.items() if "tensordesc" in str(kind)]):
        raise LaunchError(
            f"parameter `{names[0]}` of {source.name} is a tensor descriptor, which only tilec's launcher can pass\n"
            "  help: pass the tensor, and call tl.make_tensor_descriptor in the kernel"
        )
    twin = _twin(source)
    twin._is_twin, twin._is_standalone = True, how.is_standalone
    keywords = {**launch_options(options), **stand_ins(source, how.guesses)}
    kernel: CompiledKernel = twin._dispatcher.compile(twin, keywords, _capability_of(target), how.guesses)
    kernel.src = source
    kernel.is_for_gpu = target is None or target.backend != "cpu"
    return kernel


def compile(src: ASTSource, target: GPUTarget | None = None, options: Any = None) -> CompiledKernel:
    """Compiles a jit function for a signature. With a `target`, it needs no GPU. `options` are launch options."""
    if not isinstance(src, ASTSource):
        raise TypeError(f"compile takes an ASTSource, got {src!r}: tilec does not read Triton's IR files")
    how = style.get()
    kernel = to_tile_ir(src, target, options, how)
    how.finish(kernel)
    return kernel


def compile_for_launch(src: ASTSource, target: GPUTarget | None = None, options: Any = None) -> CompiledKernel:
    """As `compile`, for the signature of a launch to come, which then finds the code in the cache."""
    kernel = to_tile_ir(src, target, options, Style(guesses=True))
    _finish_now(kernel)
    return kernel
