"""The PTX for each architecture."""

import re

import pytest
import triton
from gpu.test_code_generation import aligned, compiled
from gpu.test_edges import MATMUL
from language.kernels import kernel
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

COPY = "tl.store(x, tl.load(x + 1))"
ASSEMBLY = "tl.store(x, tl.inline_asm_elementwise('mov.b32 $0, $1;', '=r,r', [tl.load(x + 1)], tl.int32, True, 1))"


@pytest.mark.parametrize(
    ("capability", "body", "header"),
    [
        (80, COPY, ["8.0", "sm_80"]),
        (90, COPY, ["8.0", "sm_90a"]),
        (90, ASSEMBLY, ["8.7", "sm_90a"]),
        (100, ASSEMBLY, ["8.8", "sm_100a"]),
        (103, COPY, ["8.8", "sm_103a"]),
        (120, COPY, ["8.7", "sm_120a"]),
        (121, COPY, ["8.8", "sm_121a"]),
        (130, COPY, ["8.0", "sm_89"]),
    ],
)
def test_version_and_target(capability, body, header):
    result = triton.compile(ASTSource(kernel("x", body), {"x": "*i32"}), target=GPUTarget("cuda", capability, 32))
    assert re.findall(r"^\.(?:version|target) (\S+)", result.asm["ptx"], re.MULTILINE) == header


@pytest.mark.parametrize(("arch", "space"), [("sm_90", "cluster"), ("sm_120", "cta"), ("sm_121", "cta")])
def test_copies_name_a_cluster_only_where_there_are_some(arch, space):
    arguments = [*map(aligned, ["float16", "float16", "float32"]), 256, 192]
    result = compiled(kernel("a, b, c, M, K", MATMUL), *arguments, arch=arch, num_warps=8, num_stages=2)
    assert set(re.findall(r"cp\.async\.bulk\.tensor\.\dd\.shared::(\w+)", result.asm["ptx"])) == {space}
