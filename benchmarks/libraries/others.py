"""Calls kernels of torchao and of Meta's tritonbench at training sizes, or with `--small` at sizes for a CPU.

Their sources must be on the path. They need not be installed.
"""

import sys

import torch
import triton
from cases import SMALL, Sizes, activations, by_head, data, labels, norm, single, trained
from conformance.differential.programs.excerpts import import_excerpts, run_each
from measure import keep_one_config, with_gradients

S = SMALL if "--small" in sys.argv else Sizes(batch=2)
HALF, FP8 = torch.float16, torch.float8_e4m3fn

torchao, tritonbench = import_excerpts("torchao", {}), import_excerpts("tritonbench", {})


def weights(dtype=torch.bfloat16):
    return data(S.hidden, S.hidden).to(dtype)


def octets(*shape):
    return (labels(256, *shape) - 128).to(torch.int8)


def blockwise_inference():
    module = torchao("kernel.blockwise_quantization")
    left, right = module.fp8_blockwise_act_quant(activations(S)), module.fp8_blockwise_weight_quant(weights())
    module.fp8_blockwise_weight_dequant(*right)
    module.blockwise_fp8_gemm(*left, *right)


def blockwise_training():
    module = torchao("prototype.blockwise_fp8_training.kernels")
    module.triton_fp8_blockwise_weight_quant_rhs(weights())
    a, a_scales = module.triton_fp8_blockwise_act_quant_lhs(activations(S))
    b, b_scales = module.triton_fp8_blockwise_weight_quant_transposed_rhs(weights())
    module.triton_fp8_gemm_1x128_128x128(a, b, a_scales, b_scales)
    a, a_scales = module.triton_fp8_blockwise_act_quant_transposed_lhs(activations(S))
    b, b_scales = module.triton_fp8_blockwise_act_quant_rhs(activations(S))
    module.triton_fp8_gemm_1x128_128x1(a, b, a_scales, b_scales)


def integer_matmuls():
    a, b = octets(S.rows, S.hidden), octets(S.hidden, S.hidden).T
    module, c = torchao("kernel.intmm_triton"), labels(1, S.rows, S.hidden).int()
    config = triton.Config({"BLOCK_M": 128, "BLOCK_N": 128, "BLOCK_K": 64, "GROUP_M": 8}, num_warps=8, num_stages=3)
    module.int_matmul_kernel(a, b, c, config)
    module.int_scaled_matmul_kernel(a, b, data(S.rows, 1).expand_as(c), c.bfloat16(), config)


def attention_inputs():
    prefix, inputs = "prototype.attention.quantization.triton_", by_head(S)
    torchao(prefix + "qkv_quantization").triton_fp8_sdpa_quantize(*inputs)
    torchao(prefix + "hadamard_qkv_quantization").triton_fp8_hadamard_sdpa_quantize(*inputs)
    angles = [data(S.length, S.head) for _ in range(2)]
    torchao(prefix + "rope_qkv_quantization").triton_fp8_rope_sdpa_quantize(
        *(x.transpose(1, 2) for x in inputs), *angles
    )


def expert_scales():
    module = torchao("prototype.moe_training.kernels.jagged_float8_scales")
    ends = torch.arange(1, 9, dtype=torch.int32, device="cuda") * (S.rows // 8)
    module.triton_fp8_per_group_colwise_scales(activations(S), ends)
    module.triton_fp8_per_group_colwise_scales_dual(activations(S), activations(S), ends)
    module, experts = torchao("prototype.moe_training.kernels.float8_rowwise"), data(8, S.length, S.length).mT
    module.triton_fp8_rowwise_3d_transpose_rhs(experts)
    module.triton_fp8_rowwise_3d_transpose_rhs_fused_reduction(experts)
    module.triton_fp8_colwise_3d_scale_and_cast(experts)
    module.triton_fp8_rowwise_2d_scale_and_cast(activations(S))


def matmuls():
    a, b = activations(S).to(HALF), weights(HALF)
    tritonbench("operators.gemm.triton_matmul").matmul(a, b)
    tritonbench("operators.gemm.persistent_matmul").matmul_persistent(a, b)
    tritonbench("operators.gemm.partition_k").matmul_partition_k(a[:128], b[:, :128].contiguous(), triton_reduce=True)
    tritonbench("operators.grouped_gemm.kernels").triton_group_gemm_fn(list(a.chunk(2)), [b, b.clone()])
    tritonbench("operators.gemm.stream_k").streamk_cuda_matmul(a, b)


def narrow_matmuls():
    a = activations(S)
    tritonbench("operators.int4_gemm.kernel").matmul(a, octets(S.hidden // 2, S.hidden))
    tritonbench("operators.bf16xint16_gemm.kernel").bf16xint16_matmul(a, octets(S.hidden, S.hidden).short())
    tritonbench("operators.fp8_gemm.tutorial").matmul(a.to(FP8), weights(FP8).T)
    tritonbench("operators.fp8_gemm.persistent").matmul_persistent(a.to(FP8), weights(FP8).T)


def rows():
    x, gain, bias = norm(S, 2)
    with_gradients(tritonbench("operators.layer_norm.tutorial").layer_norm, [x, (S.hidden,), gain, bias, 1e-5])
    module = tritonbench("operators.welford.triton_welford")
    module.fused_native_layer_norm(gain, bias, x)
    module.fused_native_layer_norm_no_welford(gain, bias, x)
    gemv = tritonbench("operators.gather_gemv.triton_gather_gemv").triton_gemv_0
    gemv(octets(8, S.hidden, S.hidden), labels(8, 2), single(S.hidden).bfloat16())


def attention():
    attend = tritonbench("kernels.triton_fused_attention").attention_opt
    inputs = trained(*(data(S.batch, S.heads, S.length, 128) for _ in "qkv"))
    with_gradients(attend, [*inputs, True, 0.1, "base_opt"])


keep_one_config(0.5)
triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
run_each([blockwise_inference, blockwise_training, integer_matmuls, attention_inputs, expert_scales])
run_each([matmuls, narrow_matmuls, rows, attention])
