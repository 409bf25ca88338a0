"""Imports from vLLM and SGLang, whose questions about the platform get an H100's answers."""

import types
from unittest import mock

import torch
import triton
import triton.language as tl
from conformance.differential.programs.excerpts import import_excerpts
from triton.language.extra import libdevice


class Platform:
    device_type = "cuda"

    def fp8_dtype(self):
        return torch.float8_e4m3fn

    def get_device_capability(self, *_):
        return types.SimpleNamespace(major=9, minor=0, to_int=lambda: 90)

    def get_device_name(self, *_):
        return "NVIDIA H100"

    def num_compute_units(self, *_):
        return 132

    def has_device_capability(self, capability, *_):
        return capability <= ((9, 0) if isinstance(capability, tuple) else 90)

    def __getattr__(self, question):
        return lambda *_, **__: question in ("is_cuda", "is_cuda_alike")


_COMMON = {"triton": triton, "tl": tl, "tldevice": libdevice, "logger": mock.Mock(), "current_platform": Platform()}

_ANSWERS = {"get_device_core_count": 132, "get_max_shared_memory_bytes": 232448, "is_cuda": True}
_ANSWERS |= dict.fromkeys(["is_hip", "is_gfx95_supported", "is_gfx1250_supported", "is_npu", "is_xpu", "is_cpu"], False)
_COMMON |= {name: lambda *_, answer=answer: answer for name, answer in _ANSWERS.items()}

vllm = import_excerpts("vllm", {**_COMMON, "HAS_TRITON": True})
_sglang = import_excerpts("sglang", _COMMON)


def sglang(name):
    return _sglang(f"kernels.ops.{name}")
