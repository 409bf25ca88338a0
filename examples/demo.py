"""A softmax kernel, run on the GPU if there is one and otherwise on the CPU: `tilec run examples/demo.py`."""

import time

import numpy as np
import triton
import triton.language as tl

import tilec


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * columns + column
    row = tl.load(x + at, mask=column < columns, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + at, weights / tl.sum(weights), mask=column < columns)


rows, columns = 512, 1008
x = np.random.default_rng(0).standard_normal((rows, columns), dtype=np.float32)
source, out = tilec.to_device(x), tilec.to_device(np.empty_like(x))

start = time.perf_counter()
kernel = softmax[(rows,)](source, out, columns, BLOCK=triton.next_power_of_2(columns))
result = tilec.to_host(out)
print(f"compiled and ran softmax on {tilec.get_device()} in {(time.perf_counter() - start) * 1e3:.1f} ms")

weights = np.exp(x - x.max(axis=1, keepdims=True))
np.testing.assert_allclose(result, weights / weights.sum(axis=1, keepdims=True), rtol=1e-5)
print("the result matches NumPy's")

print(f"its PTX for sm_{kernel.metadata.target.arch}, and every other stage, is in {kernel.build.folder}")
