"""Calls the main kernels of vLLM and SGLang at small, ragged shapes. Their sources must be on the path."""

import torch
import triton.language as tl
from conformance.differential.programs.excerpts import run_each
from conformance.differential.programs.servers import sglang, vllm

FP8 = torch.float8_e4m3fn
LAYERS = "model_executor.layers."
LENGTHS = [37, 1, 150]
"""Of the sequences in a batch."""
TOKENS, HEADS, KV_HEADS, WIDTH, PAGE = sum(LENGTHS), 4, 2, 64, 16
PAGES = 16
"""For each sequence."""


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
    return integers(torch.randperm(len(LENGTHS) * PAGES)).view(-1, PAGES)


def qkv_and_output():
    return [random(TOKENS, heads, WIDTH) for heads in (HEADS, KV_HEADS, KV_HEADS, HEADS)]


def batch_invariant():
    module = vllm("model_executor.determinism.batch_invariant")
    module.matmul_persistent(random(200, 208), random(208, 272))
    module.matmul_persistent(random(256, 208), random(272, 208).T, random(272))
    module.matmul_descriptor_persistent(random(200, 208), random(272, 208).T, random(272))
    module.bmm_batch_invariant(random(2, 200, 80), random(2, 80, 144))
    module.log_softmax(random(7, 1500))
    module.mean_dim(random(5, 70, 9), 1)
    module.rms_norm_batch_invariant(random(7, 1504), random(1504))
    module.native_layer_norm_batch_invariant(random(7, 1504), [1504], random(1504), random(1504), 1e-5)


def weight_only():
    module = vllm(LAYERS + "quantization.awq_triton")
    packed = bits(256, 20), random(2, 160, dtype=torch.float16), bits(2, 20)
    module.awq_dequantize_triton(*packed)
    module.awq_gemm_triton(random(37, 256, dtype=torch.float16), *packed, 2)


def scaled():
    multiply = vllm(LAYERS + "quantization.compressed_tensors.triton_scaled_mm").triton_scaled_mm
    for a, b in [
        (bits(37, 272, dtype=torch.int8), bits(144, 272, dtype=torch.int8)),
        (random(200, 272, dtype=FP8),) * 2,
    ]:
        multiply(a, b.T, floats(len(a), 1), floats(len(b), 1), torch.bfloat16, random(len(b)))


def block_scaled():
    module = vllm(LAYERS + "quantization.utils.fp8_utils")
    a, b = random(200, 384, dtype=FP8), random(272, 384, dtype=FP8)
    module.w8a8_triton_block_scaled_mm(a, b, floats(200, 3), floats(3, 3), [128, 128])
    module.silu_mul_per_token_group_quant_fp8_colmajor(random(128, 512), use_ue8m0=False)
    module.silu_mul_quant_fp8_packed_triton(random(37, 1024))


def int8():
    module = vllm(LAYERS + "quantization.utils.int8_utils")
    module.per_token_quant_int8(random(7, 1000))


def experts():
    module = vllm(LAYERS + "fused_moe.fused_moe")
    tokens, top, count, n, k, block = 37, 2, 4, 144, 256, 16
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
    invoke(a, b, out, floats(tokens, 2), floats(count, 2, 2), *common, True, False, False, False, False, [128, 128])
    weights = bits(count, n, k // 2, dtype=torch.uint8), out, random(count, n, 2), None
    module.invoke_fused_moe_wna16_triton_kernel(random(tokens, k), *weights, *common, False, True, [0, 128])


def state_spaces():
    norm = vllm(LAYERS + "mamba.ops.layernorm_gated")._layer_norm_fwd
    norm(random(7, 400), random(400), random(400), 1e-5, random(7, 400))
    update = vllm(LAYERS + "mamba.ops.mamba_ssm").selective_state_update
    x, dt, z, out = (random(3, 4, 40) for _ in range(4))
    b, c = random(3, 2, 16), random(3, 2, 16)
    update(floats(3, 4, 40, 16), x, dt, -floats(4, 40, 16), b, c, floats(4, 40), floats(4, 40), z, True, out=out)


def chunked_state_spaces():
    scan = vllm(LAYERS + "mamba.ops.ssd_combined").mamba_chunk_scan_combined_varlen
    x, b, c = random(TOKENS, HEADS, WIDTH), random(TOKENS, 2, 32), random(TOKENS, 2, 32)
    chunks = starts([37, 1, 64, 64, 22]), integers([0, 1, 4]), integers([0, 1, 2, 2, 2])
    scan(x, floats(TOKENS, HEADS) / 20, -floats(HEADS), b, c, 64, starts(LENGTHS), *chunks, torch.empty_like(x))


def convolutions():
    module = vllm(LAYERS + "mamba.ops.causal_conv1d")
    weight, bias, states, slots = random(200, 4), random(200), random(4, 3, 200).mT, integers([3, 1, 2])
    is_resumed = integers([1, 0, 1], torch.bool)
    module.causal_conv1d_fn(random(TOKENS, 200).T, weight, bias, states, starts(LENGTHS), slots, is_resumed)
    module.causal_conv1d_update(random(3, 200), states, weight, bias, "silu", slots)


def lightning():
    module = vllm(LAYERS + "lightning_attn")
    q, k, v = (random(3, 2, 1, WIDTH) for _ in range(3))
    module.linear_decode_forward_triton(q, k, v, floats(3, 2, WIDTH, WIDTH), floats(2), integers([2, -1, 0]))
    module.lightning_attention(*(random(1, 2, 300, WIDTH, dtype=torch.float32) for _ in range(3)), floats(2) / 20)


def rotary():
    q, k = random(7, HEADS * WIDTH), random(7, KV_HEADS * WIDTH)
    angles = random(3, 7, WIDTH // 2), random(3, 7, WIDTH // 2)
    vllm(LAYERS + "rotary_embedding.mrope").triton_mrope(q, k, *angles, [8, 12, 12], WIDTH, WIDTH, False, True)


def paged_attention():
    q, k, v, out = qkv_and_output()
    caches = [random(len(LENGTHS) * PAGES, PAGE, KV_HEADS, WIDTH) for _ in range(2)]
    store = vllm("v1.attention.ops.triton_reshape_and_cache_flash").triton_reshape_and_cache_flash
    store(k, v, *caches, integers(torch.randperm(TOKENS) - 1, torch.int64), "auto", floats(1), floats(1))
    attend = vllm("v1.attention.ops.triton_unified_attention").unified_attention
    known = integers(LENGTHS) + 21
    for window, cap in [((-1, -1), 0), ((40, 0), 30.0)]:
        sizes = starts(LENGTHS), max(LENGTHS), known, max(LENGTHS) + 21
        attend(q, *caches, out, *sizes, 0.125, True, window, page_table(), cap, None, None, None)
    sizes = starts([1, 1, 1]), 1, known, max(LENGTHS) + 21
    segments = 8, 4, floats(8, HEADS, 4, WIDTH), floats(8, HEADS, 4), floats(8, HEADS, 4)
    attend(q[:3], *caches, out[:3], *sizes, 0.125, True, (-1, -1), page_table(), 0, None, None, None, *segments)


def prefix_attention():
    q, k, v, out = qkv_and_output()
    pages = len(LENGTHS) * PAGES
    caches = random(pages, KV_HEADS, WIDTH // 8, PAGE, 8), random(pages, KV_HEADS, WIDTH, PAGE)
    sizes = page_table(), starts(LENGTHS), integers(LENGTHS) + 21, max(LENGTHS) + 21, max(LENGTHS)
    attend = vllm("v1.attention.ops.prefix_prefill").context_attention_fwd
    for slopes in (None, floats(HEADS) / 20):
        attend(q, k, v, out, "auto", *caches, *sizes, floats(1), floats(1), slopes)


def prefill_attention():
    for module in (vllm("v1.attention.ops.triton_prefill_attention"), sglang("attention.prefill_attention")):
        module.context_attention_fwd(*qkv_and_output(), starts(LENGTHS)[:-1], integers(LENGTHS), max(LENGTHS))


def merges():
    halves = [random(7, HEADS, 96), floats(HEADS, 7), random(7, HEADS, 96), floats(HEADS, 7)]
    vllm("v1.attention.ops.triton_merge_attn_states").merge_attn_states(random(7, HEADS, 96), *halves)
    halves[1::2] = floats(7, HEADS), floats(7, HEADS)
    sglang("attention.merge_state").merge_state_triton(*halves)


def vllm_decoding():
    decode = vllm("v1.attention.ops.triton_decode_attention").decode_attention_fwd
    for kv_heads in (HEADS, 1):
        caches = [random(len(LENGTHS) * PAGES, PAGE, kv_heads, WIDTH) for _ in range(2)]
        outputs = random(3, HEADS, WIDTH), floats(3, HEADS)
        partial = floats(3, HEADS, 4, WIDTH + 1)
        decode(random(3, HEADS, WIDTH), *caches, *outputs, page_table(), integers(LENGTHS), partial, 4, 0.125, PAGE)


def sglang_decoding():
    decode = sglang("attention.decode_attention").decode_attention_fwd
    for kv_heads in (HEADS, 1):
        q, out = random(3, HEADS, WIDTH), random(3, HEADS, WIDTH)
        caches = [random(TOKENS, kv_heads, WIDTH) for _ in range(2)]
        partial = floats(3, HEADS, 4, WIDTH), floats(3, HEADS, 4), integers([2, 1, 4]), 4
        decode(q, *caches, out, starts(LENGTHS), integers(torch.randperm(TOKENS)), *partial, 0.125, 1.0, 1.0)


def sglang_extending():
    module = sglang("attention.extend_attention")
    q, k, v, out = qkv_and_output()
    caches = [random(300, KV_HEADS, WIDTH) for _ in range(2)]
    known, slots, longest = [70, 0, 5], integers(torch.randperm(300)), max(LENGTHS)
    sizes = starts(LENGTHS), starts(known), slots
    module.extend_attention_fwd(q, k, v, out, *caches, *sizes, None, True, None, longest, 1.0, 1.0)
    sizes = starts(LENGTHS), starts(LENGTHS) + starts(known), slots
    module.extend_attention_fwd_unified(q, out, *caches, 1.0, 1.0, *sizes, integers(known), longest)
    module.dense_prefill_attention_fwd(q, k, v, out, starts(LENGTHS), starts(LENGTHS), longest)


def adapters():
    owners = integers([index % 2 for index in range(37)])
    plan = (
        owners,
        owners.argsort(stable=True).int(),
        integers([19, 18, 0]),
        integers([0, 19, 37, 37]),
        integers([0, 1, -1]),
    )
    plan = *plan, torch.tensor([False]), torch.tensor([2])
    low = torch.zeros(2, 37, 16, device="cuda")
    weights = [random(2, 16, 272) for _ in range(2)]
    vllm("lora.ops.triton_ops.lora_shrink_op")._lora_shrink(random(37, 272), weights, low, *plan, 0.5)
    weights = [random(2, 144, 16) for _ in range(2)]
    vllm("lora.ops.triton_ops.lora_expand_op")._lora_expand(low, weights, random(37, 288), *plan, 0, True)


def sampling():
    mask = vllm("v1.sample.ops.topk_topp_triton").apply_top_k_top_p_triton
    mask(random(3, 5000, dtype=torch.float32), integers([1, 50, 5000]), floats(3) / 2)


run_each([batch_invariant, weight_only, scaled, block_scaled, int8, experts, rotary, adapters, sampling])
run_each([state_spaces, chunked_state_spaces, convolutions, lightning])
run_each([paged_attention, prefix_attention, prefill_attention, merges, vllm_decoding])
run_each([sglang_decoding, sglang_extending])
