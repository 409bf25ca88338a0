"""Counts the machine instructions in each workload's main loop for Blackwell, under tilec and Triton. It needs no GPU.

python benchmarks/blackwell_code.py
"""

import importlib
import os
import re
import sys
from collections import Counter

from compile_time import HERE, TILEC, in_child, record_launches

DOTS = re.compile(r"\b(?:UTC[A-Z]*MMA|[HIQO]MMA)\b")


def scaled_launch(number_format, group, depth):
    codes, scales = "*u8" if number_format == "e2m1" else "*fp8e4nv", "*u8" if group == 32 else "*fp8e4nv"
    constants = {"A": number_format, "B": number_format, "BM": 128, "BN": 128, "BK": depth, "GROUP": group}
    signature = {"a": codes, "a_scales": scales, "b": codes, "b_scales": scales, "c": "*fp32", "K": "i32"}
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(signature))}
    signature |= dict.fromkeys(constants, "constexpr")
    return "blackwell_cases", "scaled_kernel", signature, constants, aligned, {"num_warps": 8, "num_stages": 3}


def main_loop(sass):
    """The shortest stretch that has a dot and ends in a branch to its start."""
    code = [(int(at, 16), text) for at, text in re.findall(r"/\*([0-9a-f]{4,})\*/\s+([^;]+);", sass)]
    branches = [(int(found[1], 16), end) for end, text in code if (found := re.search(r"BRA.* 0x(\w+)", text))]
    loops = [[text for at, text in code if start <= at <= end] for start, end in branches]
    return min((loop for loop in loops if any(map(DOTS.search, loop))), key=len)


def describe(launches):
    import subprocess
    import tempfile

    import triton
    from triton.backends.compiler import GPUTarget

    sys.path.append(str(HERE.parent / "tests" / "sim"))
    rows = {}
    for (label, capability), (module, name, signature, constants, attributes, options) in launches.items():
        kernel = getattr(importlib.import_module(module), name)
        source = triton.compiler.ASTSource(kernel, signature, constants, attributes)
        with tempfile.NamedTemporaryFile() as file:
            file.write(triton.compile(source, GPUTarget("cuda", capability, 32), options).asm["cubin"])
            file.flush()
            sass = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-sass", file.name], text=True)
        loop = main_loop(sass)
        dots = " ".join(f"{count} {kind}" for kind, count in Counter(DOTS.findall(" ".join(loop))).items())
        rows[label, capability] = f"{dots:>12} {len(loop):5} {len(re.findall(r'STL|LDL', sass)):6}"
    return rows


def main():
    os.environ["TILEC_BLACKWELL"] = "1"
    recorded = in_child(TILEC, record_launches)
    launches = {(name, 100): recorded[name] for name in ("matmul_f16", "matmul_tma_f16", "causal_attention_f16")}
    for name, kind in {"mxfp8": ("e4m3", 32, 128), "mxfp4": ("e2m1", 32, 256), "nvfp4": ("e2m1", 16, 256)}.items():
        launches |= {(name, capability): scaled_launch(*kind) for capability in (100, 120)}
    ours, theirs = in_child(TILEC, describe, launches), in_child(TILEC[1:], describe, launches)
    print(f"{'':29}{'tilec: dots':>12}   all spills {'Triton: dots':>12}   all spills")
    for name, capability in launches:
        print(f"{name:22}sm_{capability} {ours[name, capability]} {theirs[name, capability]}")


if __name__ == "__main__":
    main()
