"""Functions beyond the portable core."""

from . import cuda, libdevice

__all__ = ["cuda", "libdevice"]
