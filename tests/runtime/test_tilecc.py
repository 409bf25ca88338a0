"""tilecc, its bundles, and the installed CMake package."""

import json
import shutil
import struct

import pytest
from runtime.harness import BUILD, MOCK_DRIVER, TESTS, run, write_script

from tilec._core import cuda

TILECC = BUILD / "bin" / "tilecc"
EXAMPLE = TESTS.parent / "examples" / "cpp"
WORKLOADS = TESTS.parent / "benchmarks" / "workloads"
ADD = [WORKLOADS / "streaming.py", "--kernel", "add_kernel"]
ALIGNED = "*fp32:16,*fp32:16,*fp32:16,i32:16,1024"
GPU = {"TILEC_LIBCUDA": None if cuda.gpu_present() else MOCK_DRIVER}

pytestmark = pytest.mark.skipif(not TILECC.exists(), reason="tilecc is not built")


def test_writes_every_stage_for_each_architecture(tmp_path):
    run(TILECC, *ADD, "--signature", ALIGNED, "--arch", "sm_80,sm_90", "--num-warps=2", "-o", tmp_path / "out")
    for arch in ("sm_80", "sm_90"):
        stage = {path.suffix[1:]: path for path in (tmp_path / "out").glob(f"add_kernel.{arch}.*")}
        assert {"tile", "layout", "thread", "ptx", "cubin", "json"} <= set(stage)
        assert f".target {arch}" in stage["ptx"].read_text() and "ld.global.v4" in stage["ptx"].read_text()
        assert stage["cubin"].read_bytes().startswith(b"\x7fELF")
        metadata = json.loads(stage["json"].read_text())
        assert metadata["threads"] == 64 and [each["name"] for each in metadata["parameters"]] == ["a", "b", "out", "n"]


def test_a_thread_level_kernel(tmp_path):
    words = [EXAMPLE.parent / "rms_norm_simt.py", "-n", "rms_norm_kernel", "-s", "*fp16,*fp16,*fp16,fp32,200"]
    run(TILECC, *words, "--num-threads", "50", "-o", tmp_path)
    assert ".reqntid 50\n" in (tmp_path / "rms_norm_kernel.sm_90.ptx").read_text()
    assert "only for a simt kernel" in run(TILECC, *ADD, "-s", ALIGNED, "--num-threads=50", check=False).stderr


def test_lists_kernels():
    assert "add_kernel(a, b, out, n, BLOCK: constexpr)\n" in run(TILECC, ADD[0], "--list").stdout


@pytest.mark.parametrize(
    "signature, message",
    [
        ("*fp32,*fp32,i32", "the signature has 3 entries, and add_kernel has 5 parameters: a, b, out, n, BLOCK"),
        (ALIGNED + ",1", "the signature has 6 entries"),
        ("*fp33,*fp32,*fp32,i32,8", "gives `*fp33` for parameter `a`, which is neither a type"),
        ("*fp32:12,*fp32,*fp32,i32,8", "for parameter `a`, but only a pointer or an integer takes a hint"),
        ("*fp32,*fp32,*fp32,i32,i32", "for parameter `BLOCK`, which is a tl.constexpr and needs a value"),
        ("tensordesc<fp16[0]>,*fp32,*fp32,i32,8", "each side of a block must be positive"),
        ("*fp32,*fp32,*fp32,i32,0", "streaming.py:"),
    ],
)
def test_wrong_signature_is_refused_by_name(tmp_path, signature, message):
    done = run(TILECC, *ADD, "-s", signature, "-o", tmp_path, check=False)
    assert done.returncode == 1 and message in done.stderr


@pytest.mark.parametrize(
    "words, message",
    [([], "a Python file is needed"), (ADD, "--signature"), ([*ADD, "--fast", "1"], "unknown option --fast")],
)
def test_wrong_command_line(words, message):
    done = run(TILECC, *words, check=False)
    assert done.returncode == 2 and message in done.stderr


def test_global_that_needs_python_is_given_on_the_command_line(tmp_path):
    source = write_script(
        tmp_path,
        """
        import os, triton, triton.language as tl
        RANK = tl.constexpr(int(os.environ["RANK"]))

        @triton.jit
        def rank(out, MODE: tl.constexpr, TYPE: tl.constexpr, extra=None):
            tl.static_assert(MODE == "a,b" and TYPE == tl.float16)
            tl.store(out, RANK)
        """,
    )
    command = [TILECC, source, "-n", "rank", "-s", "*i32, 'a,b', tl.float16", "--no-cubin", "-o", tmp_path]
    refusal = run(*command, check=False).stderr
    assert "script.py:" in refusal and "help:" in refusal
    run(*command, "-DRANK=1234")
    assert "1234" in (tmp_path / "rank.sm_90.ptx").read_text() and not list(tmp_path.glob("*.cubin"))


LAUNCHER = r"""
#include "gpu_memory.h"
#include "product.h"

#define B_AND_C ones, whole, strides, out, whole, strides

int main(int count, char** words) {
  product_t kernel;
  const char* problem = product_load_file(&kernel, words[count - 1]);
  if (problem != NULL || !start_gpu()) return puts(problem), 1;

  const size_t elements = 128 * 128;
  uint16_t* ones = (uint16_t*)allocate_for_gpu(2 * elements);
  uint16_t* out = (uint16_t*)allocate_for_gpu(2 * elements);
  for (size_t i = 0; i < elements; ++i) ones[i] = 0x3C00;
  const int64_t whole[] = {128, 128}, empty[] = {128, 0}, strides[] = {128, 1}, odd[] = {100, 1};
  const int64_t* shapes[] = {whole, empty};
  for (int i = 0; i < 2; ++i) {
    problem = product_launch(&kernel, NULL, 4, 1, 1, ones, shapes[i], strides, B_AND_C, 128, 128, 128);
    wait_for_gpu();
    printf("%s %x\n", problem != NULL ? problem : "ran", out[elements - 1]);
  }
  puts(product_launch(&kernel, NULL, 4, 1, 1, ones, whole, odd, B_AND_C, 128, 128, 128));
  puts(product_launch(&kernel, NULL, 4, 1, 1, ones, whole, strides, B_AND_C, 128, 128, 8));
  product_unload(&kernel);
  return 0;
}
"""


def compile_product(folder, arch, depth="i32:16"):
    signature = "tensordesc<fp16[64,64]>," * 3 + f"i32,i32,{depth},64,64,64"
    options = ["--name", "product", "--arch", arch, "--bundle", "-o", folder]
    run(TILECC, WORKLOADS / "matrices.py", "-n", "matmul_tma_kernel", "-s", signature, *options)
    return folder / "product.bundle"


@pytest.fixture(scope="module")
def launcher(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    compile_product(folder, "sm_80,sm_90")
    source = write_script(folder, LAUNCHER, name="main.c")
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-I", EXAMPLE]
    run("c++", "-fsyntax-only", "-x", "c++", *strict, source)
    run("cc", "-std=c99", *strict, source, "-o", folder / "launcher", "-ldl")
    return folder / "launcher"


@pytest.mark.parametrize("gpu", [90, 86, 120])
def test_bundle_launches_with_only_the_driver_and_checks_what_it_assumed(launcher, gpu):
    assert run(launcher, launcher.parent / "product.bundle", MOCK_CUDA_GPUS=gpu, **GPU).stdout.splitlines() == [
        "ran 5800",  # 128 in fp16
        "ran 0",
        "product: `a_strides[0]` must be a multiple of 16 bytes",
        "product: `K` must be a multiple of 16",
    ]


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda data: data[:-1], "the bundle is truncated"),
        (lambda data: data[:20], "the bundle is truncated"),
        (lambda data: b"", "the bundle is truncated"),
        (lambda data: data[:8] + struct.pack("<Q", 2) + data[16:], "the bundle is newer than this program's header"),
        (lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:], "the bundle is damaged"),
        (lambda data: b"#!/bin/sh" + data, "this is not a tilec bundle"),
    ],
)
def test_bad_bundle_is_refused_by_name(launcher, tmp_path, change, message):
    (path := tmp_path / "bad.bundle").write_bytes(change((launcher.parent / "product.bundle").read_bytes()))
    assert run(launcher, path, check=False).stdout.startswith(f"{path}: {message}")


def test_bundle_for_something_else_is_refused(launcher, tmp_path):
    mock = {"TILEC_LIBCUDA": MOCK_DRIVER, "MOCK_CUDA_GPUS": 80, "check": False}
    assert "another kernel or signature" in run(launcher, compile_product(tmp_path, "sm_80", "i32"), **mock).stdout
    assert "no code for this GPU" in run(launcher, compile_product(tmp_path, "sm_90"), **mock).stdout
    assert "no NVIDIA driver is installed" in run(launcher, tmp_path / "product.bundle", check=False).stdout


def test_example_builds_against_the_installed_package(tmp_path):
    project, build = shutil.copytree(EXAMPLE, tmp_path / "project"), tmp_path / "build"
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "prefix")
    run("cmake", "-S", project, "-B", build, f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}")
    run("cmake", "--build", build)

    assert "python" not in run("ldd", build / "run_time").stdout
    for driver in ({}, GPU):
        assert run(build / "run_time", **driver).stdout == "add is right\nsoftmax is right\nmatmul is right\n"
    assert "libtilec" not in run("ldd", build / "ahead_of_time").stdout
    assert run(build / "ahead_of_time", **GPU).stdout == "add is right\nadd_kernel: `a` must be 16-byte aligned\n"

    assert "Compiling the kernel" not in run("cmake", "--build", build).stdout
    (project / "tiling.py").write_text((project / "tiling.py").read_text().replace("(axis) * SIZE", "(axis) * 0"))
    run("cmake", "--build", build)
    assert run(build / "ahead_of_time", check=False, **GPU).stderr == "add is wrong\n"


def test_a_signature_may_promise_no_overlap_or_ask_for_wide_indices(tmp_path):
    source = write_script(
        tmp_path,
        """
        import triton, triton.language as tl

        @triton.jit
        def reverse(x, out, stride):
            i = tl.program_id(0) * stride + tl.arange(0, 512)
            tl.store(out + i, tl.load(x + 511 - i))
        """,
    )

    def stage(signature, name):
        run(TILECC, source, "-n", "reverse", "-s", signature, "--no-cubin", "-o", tmp_path)
        return (tmp_path / f"reverse.sm_90.{name}").read_text()

    assert "bar.sync" in stage("*fp32,*fp32:16,i32", "ptx")
    assert "bar.sync" not in stage("*fp32,\r\n *fp32 : 16 : noalias,i32", "ptx")
    assert "i64[512]" in stage("*fp32:large,*fp32,i32", "tile") and "i64[512]" not in stage("*fp32,*fp32,i32", "tile")
    done = run(TILECC, source, "-n", "reverse", "-s", "*fp32,*fp32,i32:large", check=False)
    assert "only a pointer or a descriptor" in done.stderr


STORES_C = "\n@triton.jit\ndef k(y):\n    tl.store(y, C)\n"


def compile_constant(folder, text):
    script = write_script(folder, "import triton, triton.language as tl\n", text, STORES_C)
    return run(TILECC, script, "-n", "k", "-s", "*i32", "--no-cubin", "-o", folder, check=False)


@pytest.mark.parametrize(
    "text",
    [
        "C = 1\ndef inner():\n    global C\n    C = 2\ndef setup():\n    inner()\nsetup()",
        "d = [1]\ndef add(v):\n    d.append(v)\nadd(2)\nC = sum(d)",
        "d = [1]\ndef add(to):\n    to += [2]\nadd(d)\nC = sum(d)",
        "d = [[1]]\nfor e in d:\n    e.append(2)\nC = sum(d[0])",
        "d = [1]\ndef get():\n    return d\nget().append(2)\nC = sum(d)",
        "import random\nd = [1, 2]\nrandom.shuffle(d)\nC = d[0]",
        "c = 1\nif (c := 2) > 3:\n    pass\nC = c",
        "class S:\n    N = 1\nS.N = 2\nC = S.N",
        "C = 1\nglobals()['C'] = 2",
        "import other\nother.N = 2\nC = other.N",
        "import other\nother.bump()\nC = other.N",
    ],
)
def test_a_constant_that_python_would_change_is_refused(tmp_path, text):
    write_script(tmp_path, "N = 1\ndef bump():\n    global N\n    N += 1\n", name="other.py")
    assert "needs Python" in compile_constant(tmp_path, text).stderr


@pytest.mark.parametrize(
    "text",
    [
        "N = 7777\ndef get():\n    return N\nC = get()\nN = 1",
        "C = 7777\ndef setup():\n    global C\n    C = 1\nif __name__ == '__main__':\n    setup()",
        "d = [7776]\nd.append(1)\ndef total(v):\n    return sum(v)\nprint(total(d))\nC = total(d)",
    ],
)
def test_a_constant_has_the_value_that_python_gives_it(tmp_path, text):
    done = compile_constant(tmp_path, text)
    assert done.returncode == 0 and "7777" in (tmp_path / "k.sm_90.ptx").read_text(), done.stderr


@pytest.mark.parametrize("compiler", [["cc", "-x", "c"], ["c++", "-x", "c++"]])
def test_a_header_compiles_whatever_the_names(tmp_path, compiler):
    kernel = "@triton.jit\ndef size(a, a_shape, xor, EOF, int64_t, kernel, scale=torch.float32):\n    pass\n"
    script = write_script(tmp_path, "import torch, triton\n", kernel)
    assert "size(a, a_shape" in run(TILECC, script, "--list").stdout
    signature = "tensordesc<fp16[16,16]>,\n\ti32,i32,fp32,i64,*i8,0"
    run(TILECC, script, "-n", "size", "-s", signature, "--bundle", "--no-cubin", "-o", tmp_path)
    run(*compiler, "-fsyntax-only", "-Wall", "-Werror", tmp_path / "size.c")
