"""The number formats of the OCP Microscaling specification, on the host: making and checking `tl.dot_scaled` inputs."""

from __future__ import annotations

from typing import Any

import torch

_E2M1_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_E2M1_SIGN = 8
_E8M0_BIAS = 127
_E8M0_NAN = 255


class _Codes:
    """A tensor of a narrow format. `data` holds one code in each uint8."""

    data: Any

    def __init__(self, data: Any = None, size: Any = None, device: Any = None) -> None:
        """Takes either float values to round, or a size to fill later with `random`."""
        if data is None and size is None:
            raise ValueError("give either data or a size")
        self.device = device if data is None else data.device
        self.size = tuple(data.shape) if data is not None else (size,) if isinstance(size, int) else tuple(size)
        if data is not None:
            self.data = self._encode(data.float()).to(torch.uint8)

    def to(self, dtype: Any) -> Any:
        """The values, in a float type."""
        return self._decode().to(dtype)

    def _encode(self, values: Any) -> Any:
        raise NotImplementedError

    def _decode(self) -> Any:
        raise NotImplementedError


class MXFP4Tensor(_Codes):
    """e2m1: a sign, two bits of exponent and one of mantissa. Values round to nearest even, and saturate."""

    def random(self) -> MXFP4Tensor:
        self.data = torch.randint(0, 16, self.size, dtype=torch.uint8, device=self.device)
        return self

    def to_packed_tensor(self, dim: int) -> Any:
        """Two codes a byte along `dim`, the first in the low half. An odd extent is padded with zero."""
        codes = self.data.movedim(dim, -1)
        codes = torch.nn.functional.pad(codes, (0, codes.shape[-1] % 2))
        return (codes[..., 0::2] | codes[..., 1::2] << 4).movedim(-1, dim).contiguous()

    def unpack_packed_tensor(self, packed_tensor: Any, dim: int, original_shape: Any) -> Any:
        """The codes that `to_packed_tensor` packed."""
        packed = packed_tensor.movedim(dim, -1)
        codes = torch.stack((packed & 15, packed >> 4), -1).flatten(-2)
        return codes[..., : original_shape[dim]].movedim(-1, dim).contiguous()

    def _encode(self, values: Any) -> Any:
        size = values.abs().nan_to_num(_E2M1_MAGNITUDES[-1])
        codes = values.signbit() * _E2M1_SIGN
        for code in range(1, len(_E2M1_MAGNITUDES)):
            midpoint = (_E2M1_MAGNITUDES[code - 1] + _E2M1_MAGNITUDES[code]) / 2
            codes += size > midpoint if code % 2 else size >= midpoint
        return codes

    def _decode(self) -> Any:
        magnitudes = torch.tensor(_E2M1_MAGNITUDES, device=self.data.device)
        return torch.cat((magnitudes, -magnitudes))[self.data.long()]


class MXScaleTensor(_Codes):
    """e8m0: a power of two, or NaN. Values round down, and one that is not positive and finite is NaN."""

    def random(self, low: float | None = None, high: float | None = None) -> MXScaleTensor:
        """Fills with powers of two, evenly from `low` to `high`."""
        first = 0 if low is None else int(self._encode(torch.tensor(float(low))))
        last = _E8M0_NAN - 1 if high is None else int(self._encode(torch.tensor(float(high))))
        self.data = torch.randint(first, last + 1, self.size, dtype=torch.uint8, device=self.device)
        return self

    def _encode(self, values: Any) -> Any:
        codes = (torch.frexp(values).exponent - 1 + _E8M0_BIAS).clamp(0, _E8M0_NAN - 1)
        return torch.where((values > 0) & values.isfinite(), codes, _E8M0_NAN)

    def _decode(self) -> Any:
        return torch.where(self.data == _E8M0_NAN, torch.nan, torch.exp2(self.data.float() - _E8M0_BIAS))
