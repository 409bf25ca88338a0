"""Calls the main kernels of vLLM and SGLang, whose sources must be on the path.

The shapes are small and ragged, or with `--large` those of a served model.
"""

import sys

import torch
import triton.language as tl
from conformance.differential.programs.excerpts import run_each
from conformance.differential.programs.servers import sglang, vllm


def size(small, large):
    return large if "--large" in sys.argv else small


FP8 = torch.float8_e4m3fn
LAYERS = "model_executor.layers."
LENGTHS = size([37, 1, 150], [1037, 1, 2000, 700, 358])
"""Of the sequences in a batch."""
BATCH, TOKENS, PAGE = len(LENGTHS), sum(LENGTHS), 16
HEADS, KV_HEADS, WIDTH = size((4, 2, 64), (32, 8, 128))
PAGES = size(16, 128)
"""For each sequence."""
M, N, K = size((200, 272, 208), (2048, 4096, 4096))
FEW, ROWS, STEPPING = size((37, 7, 3), (64, 4096, 128))
"""How many tokens a skinny matmul, a row kernel and a recurrent step have."""


def random(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda").to(dtype)


def floats(*shape):
    return torch.rand(shape, device="cuda") + 0.5


def integers(values, dtype=torch.int32):
    return torch.as_tensor(values).to("cuda", dtype)


def starts(lengths):
    return integers([0, *lengths]).cumsum(0).int()


def bits(*shape, dtype=torch.int32):
    return torch.randint(torch.iinfo(dtype).min, torch.iinfo(dtype).max, shape, dtype=dtype, device="cuda")


def page_table():
    return integers(torch.randperm(BATCH * PAGES)).view(-1, PAGES)


def qkv_and_output():
    return [random(TOKENS, heads, WIDTH) for heads in (HEADS, KV_HEADS, KV_HEADS, HEADS)]


def batch_invariant():
    module, wide = vllm("model_executor.determinism.batch_invariant"), size(1504, 4096)
    module.matmul_persistent(random(M, K), random(K, N))
    module.matmul_persistent(random(size(256, 512), K), random(N, K).T, random(N))
    module.matmul_descriptor_persistent(random(M, K), random(N, K).T, random(N))
    batch, depth, width = size((2, 80, 144), (16, 512, 1024))
    module.bmm_batch_invariant(random(batch, M, depth), random(batch, depth, width))
    module.log_softmax(random(*size((7, 1500), (1024, 32000))))
    module.mean_dim(random(*size((5, 70, 9), (64, 1024, 256))), 1)
    module.rms_norm_batch_invariant(random(ROWS, wide), random(wide))
    module.native_layer_norm_batch_invariant(random(ROWS, wide), [wide], random(wide), random(wide), 1e-5)


def weight_only():
    module, (k, n) = vllm(LAYERS + "quantization.awq_triton"), size((256, 160), (K, N))
    packed = bits(k, n // 8), random(k // 128, n, dtype=torch.float16), bits(k // 128, n // 8)
    module.awq_dequantize_triton(*packed)
    module.awq_gemm_triton(random(FEW, k, dtype=torch.float16), *packed, size(2, 8))


def scaled():
    multiply = vllm(LAYERS + "quantization.compressed_tensors.triton_scaled_mm").triton_scaled_mm
    for a, b in [
        (bits(FEW, N, dtype=torch.int8), bits(size(144, K), N, dtype=torch.int8)),
        (random(M, N, dtype=FP8),) * 2,
    ]:
        multiply(a, b.T, floats(len(a), 1), floats(len(b), 1), torch.bfloat16, random(len(b)))


def block_scaled():
    module, steps = vllm(LAYERS + "quantization.utils.fp8_utils"), size(3, 32)
    a, b = random(M, 128 * steps, dtype=FP8), random(N, 128 * steps, dtype=FP8)
    module.w8a8_triton_block_scaled_mm(a, b, floats(M, steps), floats(steps, steps), [128, 128])
    module.silu_mul_per_token_group_quant_fp8_colmajor(random(*size((128, 512), (ROWS, 8192))), use_ue8m0=False)
    module.silu_mul_quant_fp8_packed_triton(random(*size((37, 1024), (ROWS, 8192))))


def int8():
    module = vllm(LAYERS + "quantization.utils.int8_utils")
    module.per_token_quant_int8(random(ROWS, size(1000, 4096)))


def experts():
    module = vllm(LAYERS + "fused_moe.fused_moe")
    tokens, top, count, n, k, block = size((37, 2, 4, 144, 256, 16), (1024, 4, 16, 1536, 2048, 64))
    chosen = torch.rand(tokens, count).topk(top).indices.ravel()
    groups = [(chosen == expert).nonzero().ravel().tolist() for expert in range(count)]
    groups = [group + [tokens * top] * (-len(group) % block) for group in groups]
    order = integers(sum(groups, []))
    owners = integers([expert for expert, group in enumerate(groups) for _ in range(len(group) // block)])
    routing = floats(tokens, top), order, owners, integers([len(order)]), True, top
    config = {"BLOCK_SIZE_M": block, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 64, "GROUP_SIZE_M": 4, "SPLIT_K": 1}
    common = *routing, config, tl.bfloat16
    out = random(tokens, top, n)
    invoke = module.invoke_fused_moe_triton_kernel
    invoke(random(tokens, k), random(count, n, k), out, None, None, *common, False, False, False, False, False)
    a, b = random(tokens, k, dtype=FP8), random(count, n, k, dtype=FP8)
    scales = floats(tokens, k // 128), floats(count, -(-n // 128), k // 128)
    invoke(a, b, out, *scales, *common, True, False, False, False, False, [128, 128])
    weights = bits(count, n, k // 2, dtype=torch.uint8), out, random(count, n, k // 128), None
    module.invoke_fused_moe_wna16_triton_kernel(random(tokens, k), *weights, *common, False, True, [0, 128])


def state_spaces():
    norm, wide = vllm(LAYERS + "mamba.ops.layernorm_gated")._layer_norm_fwd, size(400, 4096)
    norm(random(ROWS, wide), random(wide), random(wide), 1e-5, random(ROWS, wide))
    update = vllm(LAYERS + "mamba.ops.mamba_ssm").selective_state_update
    channels, depth = (HEADS, size(40, 64)), size(16, 128)
    x, dt, z, out = (random(STEPPING, *channels) for _ in range(4))
    b, c = random(STEPPING, 2, depth), random(STEPPING, 2, depth)
    state, decay = floats(STEPPING, *channels, depth), -floats(*channels, depth)
    update(state, x, dt, decay, b, c, floats(*channels), floats(*channels), z, True, out=out)


def chunked_state_spaces():
    scan = vllm(LAYERS + "mamba.ops.ssd_combined").mamba_chunk_scan_combined_varlen
    chunk, depth = size((64, 32), (256, 128))
    x, b, c = random(TOKENS, HEADS, WIDTH), random(TOKENS, 2, depth), random(TOKENS, 2, depth)
    pieces = [(at, min(chunk, total - first)) for at, total in enumerate(LENGTHS) for first in range(0, total, chunk)]
    owners, lengths = zip(*pieces, strict=True)
    chunks = starts(lengths), starts([owners.count(at) for at in range(BATCH)])[1:] - 1, integers(owners)
    scan(x, floats(TOKENS, HEADS) / 20, -floats(HEADS), b, c, chunk, starts(LENGTHS), *chunks, torch.empty_like(x))


def convolutions():
    module, wide = vllm(LAYERS + "mamba.ops.causal_conv1d"), size(200, 8192)
    weight, bias, states = random(wide, 4), random(wide), random(STEPPING + 1, 3, wide).mT
    slots, is_resumed = integers(torch.randperm(STEPPING) + 1), integers(torch.arange(BATCH) % 2 == 0, torch.bool)
    module.causal_conv1d_fn(random(TOKENS, wide).T, weight, bias, states, starts(LENGTHS), slots[:BATCH], is_resumed)
    module.causal_conv1d_update(random(STEPPING, wide), states, weight, bias, "silu", slots)


def lightning():
    module, heads = vllm(LAYERS + "lightning_attn"), size(2, 8)
    q, k, v = (random(STEPPING, heads, 1, WIDTH) for _ in range(3))
    slots = integers(torch.randperm(STEPPING) - 1)
    module.linear_decode_forward_triton(q, k, v, floats(STEPPING, heads, WIDTH, WIDTH), floats(heads), slots)
    q, k, v = (random(1, heads, size(300, 4096), WIDTH, dtype=torch.float32) for _ in range(3))
    module.lightning_attention(q, k, v, floats(heads) / 20)


def rotary():
    q, k = random(ROWS, HEADS * WIDTH), random(ROWS, KV_HEADS * WIDTH)
    angles, sections = [random(3, ROWS, WIDTH // 2) for _ in range(2)], [WIDTH // 8, *[WIDTH * 3 // 16] * 2]
    vllm(LAYERS + "rotary_embedding.mrope").triton_mrope(q, k, *angles, sections, WIDTH, WIDTH, False, True)


def paged_attention():
    q, k, v, out = qkv_and_output()
    caches = [random(BATCH * PAGES, PAGE, KV_HEADS, WIDTH) for _ in range(2)]
    store = vllm("v1.attention.ops.triton_reshape_and_cache_flash").triton_reshape_and_cache_flash
    store(k, v, *caches, integers(torch.randperm(TOKENS) - 1, torch.int64), "auto", floats(1), floats(1))
    attend = vllm("v1.attention.ops.triton_unified_attention").unified_attention
    known = integers(LENGTHS) + 21
    for window, cap in [((-1, -1), 0), ((40, 0), 30.0)]:
        sizes = starts(LENGTHS), max(LENGTHS), known, max(LENGTHS) + 21
        attend(q, *caches, out, *sizes, 0.125, True, window, page_table(), cap, None, None, None)
    sizes = starts([1] * BATCH), 1, known, max(LENGTHS) + 21
    segments = 8, 4, floats(8, HEADS, 4, WIDTH), floats(8, HEADS, 4), floats(8, HEADS, 4)
    q, out = q[:BATCH], out[:BATCH]
    attend(q, *caches, out, *sizes, 0.125, True, (-1, -1), page_table(), 0, None, None, None, *segments)


def prefix_attention():
    q, k, v, out = qkv_and_output()
    pages = BATCH * PAGES
    caches = random(pages, KV_HEADS, WIDTH // 8, PAGE, 8), random(pages, KV_HEADS, WIDTH, PAGE)
    sizes = page_table(), starts(LENGTHS), integers(LENGTHS) + 21, max(LENGTHS) + 21, max(LENGTHS)
    attend = vllm("v1.attention.ops.prefix_prefill").context_attention_fwd
    for slopes in (None, floats(HEADS) / 20):
        attend(q, k, v, out, "auto", *caches, *sizes, floats(1), floats(1), slopes)


def prefill_attention():
    for module in (vllm("v1.attention.ops.triton_prefill_attention"), sglang("attention.prefill_attention")):
        module.context_attention_fwd(*qkv_and_output(), starts(LENGTHS)[:-1], integers(LENGTHS), max(LENGTHS))


def merges():
    halves = [random(ROWS, HEADS, 96), floats(HEADS, ROWS), random(ROWS, HEADS, 96), floats(HEADS, ROWS)]
    vllm("v1.attention.ops.triton_merge_attn_states").merge_attn_states(random(ROWS, HEADS, 96), *halves)
    halves[1::2] = floats(ROWS, HEADS), floats(ROWS, HEADS)
    sglang("attention.merge_state").merge_state_triton(*halves)


def vllm_decoding():
    decode = vllm("v1.attention.ops.triton_decode_attention").decode_attention_fwd
    for kv_heads in (HEADS, 1):
        caches = [random(BATCH * PAGES, PAGE, kv_heads, WIDTH) for _ in range(2)]
        outputs = random(BATCH, HEADS, WIDTH), floats(BATCH, HEADS)
        partial = floats(BATCH, HEADS, 4, WIDTH + 1)
        q = random(BATCH, HEADS, WIDTH)
        decode(q, *caches, *outputs, page_table(), integers(LENGTHS), partial, 4, 0.125, PAGE)


def sglang_decoding():
    decode = sglang("attention.decode_attention").decode_attention_fwd
    for kv_heads in (HEADS, 1):
        q, out = random(BATCH, HEADS, WIDTH), random(BATCH, HEADS, WIDTH)
        caches = [random(TOKENS, kv_heads, WIDTH) for _ in range(2)]
        partial = floats(BATCH, HEADS, 4, WIDTH), floats(BATCH, HEADS, 4), integers([2, 1, 4, 4, 2][:BATCH]), 4
        decode(q, *caches, out, starts(LENGTHS), integers(torch.randperm(TOKENS)), *partial, 0.125, 1.0, 1.0)


def sglang_extending():
    module = sglang("attention.extend_attention")
    q, k, v, out = qkv_and_output()
    known, room = size(([70, 0, 5], 300), ([700, 0, 5, 2000, 1000], 8000))
    caches = [random(room, KV_HEADS, WIDTH) for _ in range(2)]
    slots, longest = integers(torch.randperm(room)), max(LENGTHS)
    sizes = starts(LENGTHS), starts(known), slots
    module.extend_attention_fwd(q, k, v, out, *caches, *sizes, None, True, None, longest, 1.0, 1.0)
    sizes = starts(LENGTHS), starts(LENGTHS) + starts(known), slots
    module.extend_attention_fwd_unified(q, out, *caches, 1.0, 1.0, *sizes, integers(known), longest)
    module.dense_prefill_attention_fwd(q, k, v, out, starts(LENGTHS), starts(LENGTHS), longest)


def adapters():
    tokens, wide = size((37, 144), (4095, 4096))
    owners, counts = integers(torch.arange(tokens) % 2), [tokens // 2 + 1, tokens // 2, 0]
    plan = owners, owners.argsort(stable=True).int(), integers(counts), starts(counts), integers([0, 1, -1])
    plan = *plan, torch.tensor([False]), torch.tensor([2])
    low = torch.zeros(2, tokens, 16, device="cuda")
    weights = [random(2, 16, N) for _ in range(2)]
    vllm("lora.ops.triton_ops.lora_shrink_op")._lora_shrink(random(tokens, N), weights, low, *plan, 0.5)
    weights = [random(2, wide, 16) for _ in range(2)]
    vllm("lora.ops.triton_ops.lora_expand_op")._lora_expand(low, weights, random(tokens, 2 * wide), *plan, 0, True)


def sampling():
    mask, words = vllm("v1.sample.ops.topk_topp_triton").apply_top_k_top_p_triton, size(5000, 128256)
    kept = integers([1, 50, words] * STEPPING)[:STEPPING]
    mask(random(STEPPING, words, dtype=torch.float32), kept, floats(STEPPING) / 2)


run_each([batch_invariant, weight_only, scaled, block_scaled, int8, experts, rotary, adapters, sampling])
run_each([state_spaces, chunked_state_spaces, convolutions, lightning])
run_each([paged_attention, prefix_attention, prefill_attention, merges, vllm_decoding])
run_each([sglang_decoding, sglang_extending])
