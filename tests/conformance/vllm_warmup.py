"""vLLM's warm-up and JIT monitor, on its own kernels. It needs vLLM installed, and no GPU.

tilec run tests/conformance/vllm_warmup.py
"""

import torch
from vllm.model_executor.layers.mamba.ops.scatter_states import scatter_states
from vllm.third_party.flash_linear_attention.ops.l2norm import l2norm_fwd, l2norm_fwd_block
from vllm.utils import jit_monitor

l2norm_fwd_block.warmup(dtype=torch.float32, dim=96)
scatter_states.warmup(state_shape=(4, 32), state_dtype=torch.float16, indices_dtype=torch.int32, max_num_tokens=20)
jit_monitor.activate(mode="error")

for rows in (1, 5, 16, 19):
    x = torch.randn(rows, 96, device="cuda")
    torch.testing.assert_close(l2norm_fwd(x), torch.nn.functional.normalize(x))
    states, new = torch.zeros(40, 4, 32, device="cuda").half(), torch.randn(rows, 4, 32, device="cuda").half()
    places = torch.randperm(39, device="cuda")[:rows].int() + 1
    scatter_states(states, new, places)
    assert torch.equal(states[places], new)

try:
    l2norm_fwd(torch.randn(4, 200, device="cuda"))
except RuntimeError as error:
    assert "during inference: l2norm_fwd_kernel2" in str(error)
else:
    raise AssertionError("the monitor missed a compilation")
print("Warmed kernels did not compile again, and the monitor caught one that was not warmed")
