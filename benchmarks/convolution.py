"""Times the 3x3 convolution of examples/conv2d.py beside PyTorch's, which is cuDNN's, on a GPU.

    tilec run benchmarks/convolution.py [--small] [--json FILE]

Both take channels-last fp16 and pick their best variant for each layer. Exits with 1 if a result differs.
"""

import argparse
import json
import runpy
import sys
from pathlib import Path

import torch

import tilec
from tilec.testing import do_bench

prepare = runpy.run_path(str(Path(__file__).parents[1] / "examples/conv2d.py"))["prepare"]

LAYERS = [(64, 56, 64, 64), (64, 28, 128, 128), (64, 14, 256, 256), (64, 7, 512, 512), (16, 64, 512, 512)]
"""Batch, side, input channels and filters: ResNet-50's four sizes, and a larger one."""

CONFIGS = [
    {"block": (128, 64, 64), "num_warps": 4, "num_stages": 4},
    {"block": (256, 64, 64), "num_warps": 8, "num_stages": 4},
    {"block": (128, 128, 64), "num_warps": 4, "num_stages": 3},
    {"block": (128, 128, 64), "num_warps": 8, "num_stages": 5},
    {"block": (128, 256, 64), "num_warps": 8, "num_stages": 3},
]


def measure(batch, side, channels, count):
    image = torch.randn(batch, side, side, channels, device="cuda", dtype=torch.float16)
    filters = torch.randn(count, 3, 3, channels, device="cuda", dtype=torch.float16) / (9 * channels) ** 0.5
    operands = image.permute(0, 3, 1, 2), filters.permute(0, 3, 1, 2)

    def with_cudnn():
        return torch.nn.functional.conv2d(*operands, padding=1)

    expected = with_cudnn().permute(0, 2, 3, 1)
    timings, is_correct = [], True
    for config in (config for config in CONFIGS if config["block"][1] <= max(count, 64)):
        out = torch.full(expected.shape, float("nan"), device="cuda", dtype=torch.float16)
        launch = prepare(image, filters, out, padding=1, **config)
        try:
            launch()
        except tilec.OutOfResources:
            continue
        is_correct &= torch.allclose(out, expected, atol=2e-2, rtol=1e-2)
        timings.append((do_bench(launch, return_mode="median"), str(config)))
    best_ms, best_config = min(timings)
    work = 2 * batch * side * side * count * 9 * channels / 1e9
    cudnn_ms = do_bench(with_cudnn, return_mode="median")
    return {"tilec": work / best_ms, "cudnn": work / cudnn_ms, "correct": is_correct, "config": best_config}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true", help="one tiny layer, to try the script without a GPU")
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True

    results = {}
    print(f"{'N, side, C, K':22}{'tilec TFLOP/s':>14}{'cuDNN':>8}{'ratio':>7}  best config")
    for layer in [(1, 8, 64, 64)] if args.small else LAYERS:
        row = results[str(layer)] = measure(*layer)
        verdict = row["config"] if row["correct"] else "WRONG RESULT"
        print(f"{layer!s:22}{row['tilec']:14.1f}{row['cudnn']:8.1f}{row['tilec'] / row['cudnn']:7.2f}  {verdict}")
    if args.json:
        args.json.write_text(json.dumps(results, indent=2))
    return not all(row["correct"] for row in results.values())


if __name__ == "__main__":
    sys.exit(main())
