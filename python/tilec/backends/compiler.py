"""What kernels are compiled for."""

from tilec.devices import GPUTarget
from tilec.kernels.backend import BaseBackend

__all__ = ["BaseBackend", "GPUTarget"]
