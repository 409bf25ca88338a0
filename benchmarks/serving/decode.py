"""Decodes with a Llama-shaped model of random weights, from vLLM's and SGLang's Triton kernels, in a CUDA graph.

    python benchmarks/serving/decode.py       under Triton, and then the same with `tilec run`

The sources of both packages must be on the path. They need not be installed.
"""

import argparse
import statistics
import sys
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
from conformance.differential.programs.servers import sglang, vllm

WIDTH, SPLITS = 128, 8


def random(*shape):
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16) / shape[-1] ** 0.5


class Model:
    def __init__(self, args):
        self.heads, self.kv_heads, self.context = args.heads, args.heads // 4, args.context
        hidden, between = WIDTH * self.heads, 448 * self.heads
        sides = [(hidden * 3 // 2, hidden), (hidden, hidden), (between, hidden), (between, hidden), (hidden, between)]
        self.layers = [[random(*each).T for each in sides] for _ in range(args.layers)]
        self.embedding, self.gain = random(1000 * self.heads, hidden), random(hidden) + 1

    def step_for(self, batch):
        """Gives a function that makes one token for each of `batch` sequences."""
        common = vllm("model_executor.determinism.batch_invariant")
        multiply, norm = common.matmul_persistent, common.rms_norm_batch_invariant
        rotate = vllm("model_executor.layers.rotary_embedding.mrope").triton_mrope
        store = vllm("v1.attention.ops.triton_reshape_and_cache_flash").triton_reshape_and_cache_flash
        attend = sglang("attention.decode_attention").decode_attention_fwd
        gate = sglang("elementwise.elementwise").fused_sigmoid_mul

        slots = torch.arange(batch * self.context, device="cuda")
        starts = (torch.arange(batch + 1, device="cuda") * self.context).int()
        newest, one = slots[self.context - 1 :: self.context].contiguous(), torch.ones(1, device="cuda")
        caches = [[random(len(slots), self.kv_heads, WIDTH) for _ in "kv"] for _ in self.layers]
        angles = random(3, batch, WIDTH // 2), random(3, batch, WIDTH // 2)
        parts = [torch.empty(batch, self.heads, SPLITS, *rest, device="cuda") for rest in ([WIDTH], [])]
        splits = torch.full((batch,), SPLITS, dtype=torch.int32, device="cuda")
        tokens = torch.zeros(batch, dtype=torch.int64, device="cuda")

        def step():
            x = self.embedding[tokens]
            for (qkv, output, gates, up, down), cache in zip(self.layers, caches, strict=True):
                sizes = [WIDTH * self.heads, *[WIDTH * self.kv_heads] * 2]
                q, k, v = multiply(norm(x, self.gain), qkv).split(sizes, 1)
                q, k = rotate(q, k, *angles, [16, 24, 24], WIDTH, WIDTH, False, True)
                q, k, v = (each.unflatten(1, (-1, WIDTH)) for each in (q, k, v))
                store(k, v, *(each.view(-1, 16, self.kv_heads, WIDTH) for each in cache), newest, "auto", one, one)
                mixed = torch.empty_like(q)
                attend(q, *cache, mixed, starts, slots, *parts, splits, SPLITS, WIDTH**-0.5, 1.0, 1.0, use_pdl=True)
                x = x + multiply(mixed.flatten(1), output)
                normed = norm(x, self.gain)
                x = x + multiply(gate(multiply(normed, up), multiply(normed, gates)), down)
            tokens.copy_(multiply(norm(x, self.gain), self.embedding.T).argmax(1))

        return step


def milliseconds(step):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(41)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in zip(events, events[1:], strict=False))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--heads", type=int, default=32, help="with 32, the sizes are those of Llama 3 8B")
    parser.add_argument("--context", type=int, default=1024)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 16, 128])
    parser.add_argument("--untimed", action="store_true", help="one step with no graph, which needs no GPU")
    args = parser.parse_args()
    model = Model(args)
    for batch in args.batches:
        step = model.step_for(batch)
        step()
        if not args.untimed:
            print(f"batch {batch}: {1e3 * batch / milliseconds(step):.1f} tokens a second", flush=True)


if __name__ == "__main__":
    main()
