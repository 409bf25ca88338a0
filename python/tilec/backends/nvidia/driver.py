"""The driver, under the name that Triton has for it."""

from tilec.driver import Driver as CudaDriver

__all__ = ["CudaDriver"]
