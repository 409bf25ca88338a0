"""Runs PTX that the tests write by hand."""

import numpy as np

from tilec._core import sim

PREAMBLE = """
.version 8.8
.target {target}
.address_size 64
.extern .shared .align 1024 .b8 shared[];
{module}
.visible .entry kernel({parameters})
{{
.reg .pred %p<16>;
.reg .b16 %h<16>;
.reg .b32 %r<64>, %thread, %shared;
.reg .b64 %d<32>, %arg<8>;
mov.u32 %thread, %tid.x;
mov.u32 %shared, shared;
"""


def aligned(values, dtype=None):
    source = np.asarray(values, dtype)
    raw = np.zeros(source.nbytes + 256, np.uint8)
    start = -raw.ctypes.data % 256
    array = raw[start : start + source.nbytes].view(source.dtype).reshape(source.shape)
    array[...] = source
    return array


def module_text(body, arguments, module="", target="sm_90a"):
    """%arg0 onward hold the address of each array, or of each tensor map, which is given as bytes."""
    parameters, loads = [], []
    for index, argument in enumerate(arguments):
        if isinstance(argument, bytes):
            parameters.append(f".param .align 64 .b8 argument{index}[128]")
            loads.append(f"mov.b64 %arg{index}, argument{index};\ncvta.param.u64 %arg{index}, %arg{index};\n")
        else:
            parameters.append(f".param .u64 argument{index}")
            loads.append(f"ld.param.u64 %arg{index}, [argument{index}];\n")
    preamble = PREAMBLE.format(target=target, module=module, parameters=", ".join(parameters))
    return f"{preamble}{''.join(loads)}{body}\nret;\n}}\n"


def run(body, *arguments, threads=32, blocks=1, shared=0, host_threads=0, **options):
    """Returns what the kernel prints."""
    arrays = [each for each in arguments if not isinstance(each, bytes)]
    return sim.Module(module_text(body, arguments, **options)).run(
        "kernel",
        (blocks, 1, 1),
        (threads, 1, 1),
        shared,
        [each if isinstance(each, bytes) else each.ctypes.data.to_bytes(8, "little") for each in arguments],
        [(array.ctypes.data, array.nbytes, f"array{index}") for index, array in enumerate(arrays)],
        host_threads,
    )
