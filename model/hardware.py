"""Choosing the device and the number format, and setting the process up for them."""

import ctypes
import os
import platform
import shutil
from functools import cache
from importlib.util import find_spec
from typing import Literal

import torch

Kernels = Literal["torch", "triton", "numba"]
TRAINING_BYTES_A_WEIGHT = 18
"""In float32 the weight, its gradient and two moments, and a bfloat16 copy."""
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4


def best_device() -> torch.device:
    # Huge pages spare most page faults. PyTorch reads this at its first large allocation.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if not torch.cuda.is_available():
        return torch.device("cpu")
    # cuDNN's attention plans anew for each shape, which stalls decoding.
    torch.backends.cuda.enable_cudnn_sdp(False)
    return torch.device("cuda", torch.cuda.current_device())


def training_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively: emulated, it is slower than float32."""
    if precision != "auto":
        return torch.bfloat16 if precision == "bfloat16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        on_arm = platform.machine() == "aarch64" and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        native = on_arm or torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def decoding_dtype(device: torch.device) -> torch.dtype:
    return torch.float16 if device.type == "cuda" else torch.float32


def fastest_kernels(device: torch.device, dtype: torch.dtype) -> Kernels:
    if device.type == "cpu":
        return "numba"
    suits = dtype == torch.bfloat16 and torch.cuda.get_device_capability(device) >= (8, 0)
    # Triton builds its launchers with a C compiler.
    runs = find_spec("triton") and any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang")))
    return "triton" if suits and runs else "torch"


def gpu_memory(device: torch.device) -> float:
    """The bytes that this process may use."""
    whole = torch.cuda.get_device_properties(device).total_memory
    return float(whole * torch.cuda.get_per_process_memory_fraction(device))


@cache
def side_stream(device: torch.device, name: str, *, urgent: bool = False) -> torch.cuda.Stream | None:
    """One for each name, because each stream that cuBLAS has seen keeps a workspace for good."""
    return torch.cuda.Stream(device, priority=-urgent) if device.type == "cuda" else None


@cache
def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, so each step would fault its tensors' pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        # Other threads' heaps ignore that threshold, but not this.
        libc.mallopt(_M_TOP_PAD, 1 << 27)
