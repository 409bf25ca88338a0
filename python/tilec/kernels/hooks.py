"""Tells the hooks in `knobs` of compiles and loads."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from tilec import knobs
from tilec.errors import CompilationError

if TYPE_CHECKING:
    from tilec._core.runtime import Build

_STAGES = ("ttir", "ttgir", "llir", "ptx", "cubin")


def _files_of(build: Build) -> dict[str, str]:
    names = os.listdir(build.folder) if os.path.isdir(build.folder) else []
    return {name: os.path.join(build.folder, name) for name in names}


def _times_of(kernel: Any, build: Build) -> SimpleNamespace:
    """In microseconds."""
    stages = [] if build.from_cache else [("ptx", int(build.compile_ms * 1e3)), ("cubin", int(build.assemble_ms * 1e3))]
    first, lowering = int(kernel.lower_ms * 1e3), sum(time for _, time in stages)
    return SimpleNamespace(
        ir_initialization=first,
        lowering_stages=stages,
        store_results=0,
        total_lowering=lowering,
        total=first + lowering,
    )


def on_build_event(reference: Callable[[], Any], event: str, build: Build) -> None:
    """Called by the runtime, on whichever thread builds or loads."""
    if (kernel := reference()) is None:
        return
    name = os.path.basename(build.folder)
    if event == "built":
        if (listener := knobs.compilation.listener) is not None:
            metadata = {"name": kernel.name, "hash": name, "shared": build.shared_bytes, **kernel.options._asdict()}
            files, times = _files_of(build), _times_of(kernel, build)
            listener(src=kernel.src, metadata=metadata, metadata_group=files, times=times, cache_hit=build.from_cache)
    elif hook := knobs.runtime.kernel_load_start_hook if event == "loading" else knobs.runtime.kernel_load_end_hook:
        hook(None, None if event == "loading" else kernel.function, kernel.name, _files_of(build), name)


def load_on_host(kernel: Any) -> None:
    """The CPU has nothing to load, and a kernel's first launch stands for it."""
    if knobs.has_build_hooks():
        for event in ("loading", "loaded"):
            on_build_event(lambda: kernel, event, kernel._executable.to_tile_ir())


def inspect_stages(kernel: Any) -> None:
    """Lets the hook wrap each stage, and runs what it made of them."""
    if (hook := knobs.runtime.add_stages_inspection_hook) is None:
        return
    own: dict[str, Any] = {stage: lambda source, metadata, stage=stage: kernel.asm[stage] for stage in _STAGES}
    stages = dict(own)
    hook(None, stages, kernel.options, None, kernel._executable.capability)
    made = kernel.asm["source"]
    for stage, make in stages.items():
        if make is own.get(stage):
            made = kernel.asm[stage] if stage != "cubin" else None
        elif (made := make(made, kernel.metadata._asdict())) != kernel.asm.get(stage):
            raise CompilationError(
                f"add_stages_inspection_hook changed the stage {stage!r} of {kernel.name}, and tilec's stages are not "
                "Triton's: a hook may only look at them"
            )


def _encoded(value: Any) -> Any:
    if hasattr(value, "__tilec_jit__"):
        return {"jit_function": f"{value.__module__}:{value.__qualname__}"}
    if type(value).__name__ == "constexpr":
        return {"constexpr": value.value}
    if hasattr(value, "is_ptr"):
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


def serialize_specialization_data(
    name: str,
    signature: Mapping[str, Any],
    constants: Mapping[Any, Any],
    attrs: Mapping[Any, Any],
    options: Any,
    key: str,
    target: Any = None,
) -> str:
    """JSON in Triton's form, from which `preload` compiles the same specialisation."""
    import json

    fields = {"name": name, "signature": signature, "options": vars(options), "key": key}
    fields |= {"constant_keys": list(constants), "constant_vals": list(constants.values())}
    fields |= {"attrs_keys": list(attrs), "attrs_vals": list(attrs.values())}
    return json.dumps({**fields, "target": target and target._asdict()}, default=_encoded)


def decoded(value: Any) -> Any:
    """A constant or a type of the signature, as it was before it became JSON."""
    import pkgutil

    from tilec.language import constexpr, dtype

    if isinstance(value, list):
        return tuple(map(decoded, value))
    if isinstance(value, dict):
        named = value.get("jit_function")
        return pkgutil.resolve_name(named) if named else constexpr(decoded(value["constexpr"]))
    return dtype(value) if isinstance(value, str) and dtype.is_dtype(value) else value
