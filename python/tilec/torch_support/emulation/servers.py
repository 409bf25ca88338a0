"""What vLLM and SGLang see of the emulated GPU.

Once either finds a GPU it loads compiled extensions, which need NVIDIA's driver. So neither finds one, as under Triton
on such a machine. Their Triton kernels still run on "cuda" tensors.
"""

from __future__ import annotations

import sys

import torch

from tilec.torch_support.import_hook import after_import


def is_available() -> bool:
    """`torch.cuda.is_available`, which is how SGLang looks."""
    return bool(sys._getframe(1).f_globals.get("__name__", "").partition(".")[0] != "sglang")


def _describe_gpu_to_vllm() -> None:
    """It looks with NVIDIA's management library, and then asks its empty platform about the GPU that Triton names."""
    interface = sys.modules["vllm.platforms.interface"]
    if platform := getattr(interface, "UnspecifiedPlatform", None):
        platform.device_type = "cuda"
        platform.get_device_name = staticmethod(lambda device_id=0: torch.cuda.get_device_name(device_id))
        platform.get_device_capability = staticmethod(
            lambda device_id=0: interface.DeviceCapability(*torch.cuda.get_device_capability(device_id))
        )


def install() -> None:
    after_import("vllm.platforms.interface", _describe_gpu_to_vllm)
