"""Users' own kernels inside compiled functions: which tensors they write, and which names their copies need."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from tilec.errors import TritonError
from tilec.kernels import ahead
from tilec.kernels.constexpr import ConstexprFunction
from tilec.kernels.jit import JITFunction
from tilec.kernels.parameters import signature_text
from tilec.kernels.signature import ASTSource
from tilec.memory.kinds import dtype_name, is_instance


def _is_tensor(value: Any) -> bool:
    return is_instance(value, "torch", "Tensor") or is_instance(value, "torch._inductor.ir", "IRNode")


def _source_for(function: Any, arguments: Mapping[str, Any], descriptors: Mapping[str, Any]) -> ASTSource:
    """Numbers that are not constexprs stay unknown, so that no branch is skipped for one."""
    signature, constants = {}, {}
    for parameter in function.params:
        value = arguments.get(parameter.name, parameter.default)
        kind = type(value).__name__
        if _is_tensor(value):
            element = signature_text(dtype_name(value.dtype))
            block = descriptors.get(parameter.name, ("", ()))
            is_descriptor = block[0] == "stable"
            signature[parameter.name] = f"tensordesc<{element}{list(block[1][0])}>" if is_descriptor else f"*{element}"
        elif kind in ("SymInt", "SymFloat", "SymBool") or is_instance(value, "sympy", "Basic"):
            signature[parameter.name] = {"SymFloat": "fp32", "SymBool": "u1"}.get(kind, "i32")
        elif kind in ("int", "float") and not parameter.is_constexpr and value != 1:
            signature[parameter.name] = "fp32" if kind == "float" else "i32" if abs(value) < 2**31 else "i64"
        else:
            signature[parameter.name], constants[parameter.name] = "constexpr", value
        if parameter.annotation_type and parameter.name not in constants:
            signature[parameter.name] = parameter.annotation_type
    return ASTSource(function, signature, constants)


def written_tensors(kernel: Any, arguments: Mapping[str, Any], descriptors: Mapping[str, Any]) -> list[str]:
    """The parameters through which any config may write. If none compiles, the launch will say why."""
    configs = [config.kwargs for config in getattr(kernel, "configs", ())] or [{}]
    while not isinstance(kernel, JITFunction):
        kernel = kernel.fn
    written: list[set[str]] = []
    for config in configs:
        try:
            source = _source_for(kernel, {**arguments, **config}, descriptors or {})
            executable = ahead.to_tile_ir(source, None, arguments, ahead.Style())._executable
        except TritonError:
            continue
        names = executable.parameter_names
        written.append({re.split(r"\W", names[index])[0] for index in executable.written_parameters})
    tensors = [name for name in kernel.arg_names if _is_tensor(arguments.get(name))]
    return [name for name in tensors if not written or any(name in each for each in written)]


def adapt_writes(module: Any) -> bool:
    """PyTorch would read these from Triton's IR."""

    def accessed_tensors(kernel: Any, kwargs: Mapping[str, Any], tma_descriptor_metadata: Mapping[str, Any]) -> Any:
        from torch._inductor.dependencies import ReadWrites, StarDep
        from torch.utils._ordered_set import OrderedSet

        reads = OrderedSet(StarDep(name) for name, value in kwargs.items() if _is_tensor(value))
        writes = OrderedSet(map(StarDep, written_tensors(kernel, kwargs, tma_descriptor_metadata)))
        return module.TensorAccesses(ReadWrites(reads, writes, OrderedSet()), can_fuse_epilogue=False)

    def mutated_tensors(kernel: Any, kwargs: Mapping[str, Any], tma_descriptor_metadata: Mapping[str, Any]) -> Any:
        return written_tensors(kernel, kwargs, tma_descriptor_metadata)

    replacements = {"identify_mutated_tensors": mutated_tensors, "identify_accessed_tensors": accessed_tensors}
    found = {name: function for name, function in replacements.items() if hasattr(module, name)}
    vars(module).update(found)
    return bool(found)


def _library_imports(function: Any, seen: set[Any]) -> Iterator[str]:
    """A statement for each of tilec's objects that a kernel, or what it calls, has under a name of its own."""
    seen.add(function)
    scope = function.fn.__globals__
    for name in function.fn.__code__.co_names:
        value = scope.get(name)
        if isinstance(value, (JITFunction, ConstexprFunction)):
            yield from () if value in seen else _library_imports(value, seen)
        elif isinstance(value, ModuleType):
            if value.__name__.partition(".")[0] == "tilec" and name != "tl":
                yield f"import {value.__name__.replace('tilec', 'triton', 1)} as {name}"
        elif (home := getattr(value, "__module__", None) or "").startswith("tilec."):
            own = next((key for key, each in vars(sys.modules[home]).items() if each is value), None)
            if own is not None:
                yield f"from {home} import {own} as {name}"


def adapt_imports(module: Any) -> bool:
    """Inductor copies a kernel's source, and of its imports only those from modules whose names start with `triton`."""
    original = getattr(module, "user_defined_triton_kernel_transitive_closure_source_code", None)
    if original is None:
        return False

    @functools.wraps(original)
    def source_code(kernel: Any, *args: Any, **kwargs: Any) -> str:
        text = re.sub(r"(?m)^(\w+): tilec\.[\w.]+ = ", r"\1 = ", original(kernel, *args, **kwargs))
        return "\n".join([text, *dict.fromkeys(_library_imports(kernel, set())), ""])

    module.user_defined_triton_kernel_transitive_closure_source_code = source_code
    return True
