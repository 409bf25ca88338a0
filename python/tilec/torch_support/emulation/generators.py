"""Random number generators for the emulated GPUs.

As on a real one, the state is a seed and an offset, which libraries read and advance to feed their own Philox
kernels. PyTorch's operators draw from the CPU's algorithm, seeded from both, so the numbers are not a GPU's.
"""

from __future__ import annotations

import contextlib
import secrets
import struct
import threading
from collections.abc import Iterator
from typing import Any

import torch

from tilec.torch_support.emulation.placement import HOST, place_named

_RANDOM_FUNCTIONS = frozenset(
    """rand randn randint randperm rand_like randn_like randint_like normal bernoulli binomial multinomial poisson
    uniform_ normal_ bernoulli_ cauchy_ exponential_ geometric_ log_normal_ random_ kaiming_uniform_ _standard_gamma
    _sample_dirichlet dropout dropout_ dropout1d dropout2d dropout3d native_dropout alpha_dropout
    feature_alpha_dropout rrelu gumbel_softmax""".split()  # noqa: SIM905
)
_STATE = struct.Struct("=Qq")
_OFFSET_STEP = 4
"""Philox yields four numbers at a time, and PyTorch keeps offsets a multiple of that."""

_CpuGenerator = torch.Generator
_cpu_generator_lock = threading.RLock()


class CudaGenerator(_CpuGenerator):  # type: ignore[misc, valid-type]
    """What `torch.Generator("cuda")` gives."""

    def __new__(cls, index: int) -> Any:
        return super().__new__(cls)

    def __init__(self, index: int) -> None:
        self._index = index
        self._seed = super().initial_seed()
        self._offset = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return CudaGenerator, (self._index,), vars(self)

    def __setstate__(self, attributes: dict[str, int]) -> None:
        self._seed, self._offset = attributes["_seed"], attributes["_offset"]

    @property
    def device(self) -> Any:
        return torch.device("cuda", self._index)

    def manual_seed(self, seed: int) -> CudaGenerator:
        self._seed, self._offset = int(seed) % 2**64, 0
        return self

    def seed(self) -> int:
        return self.manual_seed(secrets.randbits(53)).initial_seed()

    def initial_seed(self) -> int:
        return int(self._seed)

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> CudaGenerator:
        if offset % _OFFSET_STEP:
            raise RuntimeError(f"offset must be a multiple of {_OFFSET_STEP}")
        self._offset = offset
        return self

    def get_state(self) -> Any:
        return torch.tensor(list(_STATE.pack(self._seed, self._offset)), dtype=torch.uint8, device="cpu")

    def set_state(self, state: Any) -> CudaGenerator:
        if state.dtype != torch.uint8 or state.numel() != _STATE.size:
            raise RuntimeError("RNG state is wrong size")
        self._seed, self._offset = _STATE.unpack(bytes(state.tolist()))
        return self

    def clone_state(self) -> CudaGenerator:
        return CudaGenerator(self._index).set_state(self.get_state())

    def next_cpu_seed(self) -> int:
        """Advances the offset, and gives a seed that depends on the state before."""
        seed = hash((self._seed, self._offset))
        self._offset += _OFFSET_STEP
        return seed


class _GeneratorType(type):
    def __call__(cls, device: Any = "cpu") -> Any:
        place = place_named(device)
        return _CpuGenerator(device) if place == HOST else CudaGenerator(place)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, _CpuGenerator)


class Generator(metaclass=_GeneratorType):
    """Takes the place of `torch.Generator`."""


def is_random(func: object) -> bool:
    return getattr(func, "__name__", None) in _RANDOM_FUNCTIONS


@contextlib.contextmanager
def drawing_from(generator: Any, gpu: int) -> Iterator[None]:
    """Lends the CPU's default generator to a call on an emulated GPU, since not every operator takes a generator."""
    if generator is None:
        generator = torch.cuda.default_generators[gpu]
    if not isinstance(generator, CudaGenerator):
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    with _cpu_generator_lock:
        saved = torch.default_generator.get_state()
        torch.default_generator.manual_seed(generator.next_cpu_seed())
        try:
            yield
        finally:
            torch.default_generator.set_state(saved)


def install() -> None:
    torch.Generator = Generator
    torch.cuda.default_generators = tuple(map(CudaGenerator, range(torch.cuda.device_count())))
