"""The launches of the test. Operands are small whole numbers, so all but attention have one right answer."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import tilec
import tilec.language as tl
from tilec.memory.stand_ins import reinterpret
from tilec.selftest import kernels


@dataclass(frozen=True)
class Tensor:
    bits: np.ndarray[Any, Any]
    dtype: Any = None
    """The type that the kernel sees, if NumPy lacks it."""


@dataclass(frozen=True)
class Case:
    kernel: Any
    about: str
    grid: tuple[int, ...]
    inputs: list[Tensor]
    output: Tensor
    scalars: list[Any]
    warps: int
    stages: int = 3
    tolerance: float = 0

    def __str__(self) -> str:
        scalars = ", ".join(map(str, self.scalars))
        return f"{self.kernel.__name__}({self.about}, {scalars}, num_warps={self.warps}, num_stages={self.stages})"

    def place(self) -> list[Any]:
        """Copies of the tensors where kernels run. The last is the output."""
        copies = [(tilec.to_device(each.bits.copy()), each.dtype) for each in (*self.inputs, self.output)]
        return [reinterpret(copy, dtype) if dtype else copy for copy, dtype in copies]

    def launch(self, tensors: list[Any], only_compiles: bool = False) -> None:
        options = {"num_warps": self.warps, "num_stages": self.stages}
        self.kernel.run(*tensors, *self.scalars, grid=self.grid, warmup=only_compiles, **options)

    def result(self) -> np.ndarray[Any, Any]:
        self.launch(tensors := self.place())
        return np.asarray(tilec.to_host(tensors[-1]))

    def afresh(self) -> Case:
        """One that compiles again."""
        return replace(self, kernel=tilec.jit(self.kernel.fn))


_random = np.random.default_rng(0)


def _numbers(name: str, *shape: int, least: int = -3) -> Tensor:
    values = _random.integers(least, 4, shape)
    if name == "bfloat16":
        return Tensor((values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16), tl.bfloat16)
    if name == "float8e5":
        return Tensor((values.astype(np.float16).view(np.uint16) >> 8).astype(np.uint8), tl.float8e5)
    if name == "float8e4nv":
        return Tensor(np.array([0, 0x38, 0x40, 0x44, 0xC4, 0xC0, 0xB8], np.uint8)[values], tl.float8e4nv)
    return Tensor(values.astype(name))


def matmul(name: str, order: str, sides: tuple[int, ...], tile: tuple[int, ...], warps: int, stages: int) -> Case:
    """`order` has "r" for an operand that is stored by rows, and "c" for one by columns."""
    m, n, k = sides
    strides = [*((k, 1) if order[0] == "r" else (1, m)), *((n, 1) if order[1] == "r" else (1, k))]
    grid = (tilec.cdiv(m, tile[0]), tilec.cdiv(n, tile[1]))
    output = Tensor(np.zeros((m, n), np.int32 if name == "int8" else np.float32))
    inputs = [_numbers(name, m * k), _numbers(name, k * n)]
    return Case(kernels.matmul, name, grid, inputs, output, [*sides, *strides, *tile], warps, stages)


def attention(name: str, heads: int, length: int, width: int, tile: tuple[int, int], warps: int) -> Case:
    inputs = [_numbers(name, heads, length, width) for _ in range(3)]
    output = Tensor(np.zeros((heads, length, width), np.float32))
    scalars = [length, width, *tile]
    return Case(kernels.attention, name, (length // tile[0], heads), inputs, output, scalars, warps, tolerance=0.02)


def _scaled_matmul(number_format: str, group: int, tile: tuple[int, int, int], warps: int) -> Case:
    depth, inputs = 3 * tile[2], []
    for lines in (2 * tile[0], tile[1]):
        if number_format == "e2m1":
            inputs.append(Tensor(_random.integers(0, 256, (lines, depth), np.uint8)))
        else:
            inputs.append(_numbers("float8e4nv" if number_format == "e4m3" else "float8e5", lines, depth))
        exponents = Tensor(_random.integers(126, 129, (lines, depth // group), np.uint8))
        inputs.append(_numbers("float8e4nv", lines, depth // group, least=0) if group == 8 else exponents)
    output = Tensor(np.zeros((2 * tile[0], tile[1]), np.float32))
    return Case(kernels.scaled_matmul, "scaled", (2,), inputs, output, [depth, number_format, group, *tile], warps)


def all_cases() -> Iterator[Case]:
    tiles = [(128, 128, 64, 4), (128, 256, 32, 8), (256, 64, 32, 8), (128, 32, 128, 4), (128, 16, 32, 4)]
    tiles += [(128, 64, 64, 8), (64, 64, 64, 4), (32, 32, 32, 2)]
    stages = itertools.cycle([3, 2, 4, 1, 3])
    for name in ("float16", "bfloat16", "float32", "int8", "float8e4nv", "float8e5"):
        for order, (*tile, warps) in itertools.product(("rr", "rc", "cr", "cc"), tiles):
            yield matmul(name, order, (272, 304, 336), tuple(tile), warps, next(stages))
    for name, width, (m, n, warps) in itertools.product(
        ("float16", "bfloat16"), (32, 64, 128), [(128, 64, 4), (128, 64, 8), (128, 32, 8), (64, 64, 4)]
    ):
        yield attention(name, 2, 256, width, (m, n), warps)
    for (number_format, group), (m, n, k, warps) in itertools.product(
        [("e4m3", 32), ("e5m2", 32), ("e2m1", 16), ("e2m1", 8)],
        [(128, 128, 128, 4), (128, 256, 128, 8), (256, 128, 64, 8), (64, 32, 64, 4), (16, 16, 32, 1)],
    ):
        yield _scaled_matmul(number_format, group, (m, n, k), warps)
    for name, (count, block), warps in itertools.product(
        ("int8", "float16", "bfloat16", "float32"), [(1, 2048), (4, 256), (32, 32), (64, 8)], (1, 4)
    ):
        width = block - block // 8
        output = Tensor(np.zeros((3, width), np.float32))
        yield Case(kernels.rows, name, (3,), [_numbers(name, 3 * count, width)], output, [width, count, block], warps)
    for name, (count, width) in itertools.product(("float16", "float32"), [(8, 16), (32, 32), (16, 64), (32, 128)]):
        inputs = [_numbers(name, 60, width), Tensor(_random.permutation(64).astype(np.int32))]
        yield Case(kernels.moved_rows, name, (64 // count,), inputs, _numbers(name, 60, width), [60, count, width], 4)
