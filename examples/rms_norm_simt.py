"""RMSNorm written for one thread, with an all-reduce: `tilec run examples/rms_norm_simt.py`."""

import numpy as np

import tilec
import tilec.language as tl
from tilec import simt


@simt.jit
def rms_norm_kernel(out, x, weight, epsilon, WIDTH: tl.constexpr):
    THREADS: tl.constexpr = simt.num_threads()
    first = simt.thread_id()
    start = tl.program_id(0).to(tl.int64) * WIDTH + first

    # A tuple that is built in an unrolled loop is an array in registers.
    values, squares = (), 0.0
    for column in tl.static_range(0, WIDTH, THREADS):
        value = tl.load(x + start + column, first < WIDTH - column, 0).to(tl.float32)
        values += (value,)
        squares += value * value
    factor = tl.rsqrt(simt.allreduce_sum(squares, threads=THREADS) / WIDTH + epsilon)

    weights = [tl.load(weight + first + column, first < WIDTH - column, 0) for column in range(0, WIDTH, THREADS)]
    for k in tl.static_range(len(values)):
        tl.store(out + start + k * THREADS, values[k] * factor * weights[k], first < WIDTH - k * THREADS)


def rms_norm(out, x, weight, epsilon=1e-6):
    """Normalises each row of a contiguous matrix."""
    rows, width = x.shape
    threads = min(max(tilec.next_power_of_2(width) // 16, 32), 1024)
    rms_norm_kernel[(rows,)](out, x, weight, epsilon, width, num_threads=threads)


def expected_of(x, weight, epsilon=1e-6):
    x = x.astype("float64")
    return x / np.sqrt((x * x).mean(1, keepdims=True) + epsilon) * weight


def main():
    generator = np.random.default_rng(0)
    x, weight = generator.standard_normal((8, 1000), "float32"), generator.standard_normal(1000, "float32")
    out = tilec.to_device(np.empty_like(x))
    rms_norm(out, tilec.to_device(x), tilec.to_device(weight))
    np.testing.assert_allclose(tilec.to_host(out), expected_of(x, weight), rtol=1e-5)
    print(f"RMSNorm on {tilec.get_device()} matches NumPy's")


if __name__ == "__main__":
    main()
