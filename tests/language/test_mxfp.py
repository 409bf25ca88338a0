"""The host's helpers for microscaled formats."""

import ml_dtypes
import numpy as np
import pytest


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_fp4_rounds_to_even_and_packs(torch):
    from tilec.tools.mxfp import MXFP4Tensor

    values = np.arange(-64, 65, dtype="float32").reshape(3, 43) / 8
    tensor = MXFP4Tensor(torch.from_numpy(values))
    np.testing.assert_array_equal(tensor.data.numpy(), values.astype(ml_dtypes.float4_e2m1fn).view("uint8"))
    np.testing.assert_array_equal(tensor.to(torch.float32), values.astype(ml_dtypes.float4_e2m1fn).astype("f4"))
    packed = tensor.to_packed_tensor(0)
    assert packed[0].equal(tensor.data[0] + 16 * tensor.data[1])
    assert tensor.unpack_packed_tensor(packed, 0, values.shape).equal(tensor.data)


def test_scales_round_down_to_powers_of_two(torch):
    from tilec.tools.mxfp import MXScaleTensor

    scales = MXScaleTensor(torch.tensor([1, 3.9, 0.3, 0, -1]))
    np.testing.assert_array_equal(scales.to(torch.float32), [1, 2, 0.25, np.nan, np.nan])
    assert set(MXScaleTensor(size=200).random(0.5, 2).to(torch.float32).tolist()) == {0.5, 1, 2}
