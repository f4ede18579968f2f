"""The operations whose fastest form depends on the device. docs/performance.md has the timings."""

import threading
from functools import lru_cache
from random import Random

import torch
from torch import Tensor
from torch.nn import functional

_HAS_ONEDNN = torch.backends.mkldnn.is_available()
_USUAL_ROWS = 256
_NOISE_OFFSETS = 1 << 20
# Finite, so that a padding position, which may see nothing, gets no NaN.
_HIDDEN = -1e4


class _Offsets(threading.local):
    def __init__(self) -> None:
        self.random = Random(0)


_offsets = _Offsets()


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if _suits_onednn(weight) and not torch.is_grad_enabled():
        # PyTorch would call MKL, which runs at half speed on AMD's processors. This has no gradient.
        product: Tensor = torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, "none", [], "")
        return product
    return functional.linear(inputs, weight, bias)


def packed(weight: Tensor) -> Tensor:
    """A matrix in the layout that `linear` would otherwise make at every call, good for nothing else."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS) if _suits_onednn(weight) else weight


def _suits_onednn(weight: Tensor) -> bool:
    return weight.dtype == torch.float32 and weight.is_cpu and _HAS_ONEDNN


def attention_bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """[rows, queries, keys] booleans to the [rows, 1, queries, keys] term that attention adds."""
    return ((~visible).to(dtype) * _HIDDEN).unsqueeze(1)


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, rate: float) -> Tensor:
    """All but the bias are [rows, heads, positions, head width]."""
    if query.is_cuda:
        return functional.scaled_dot_product_attention(query, key, value, bias, dropout_p=rate)
    # On rows this short, plain products are several times faster than the fused CPU kernel.
    scores = torch.add(bias, query @ key.mT, alpha=query.shape[-1] ** -0.5)
    # The bfloat16 softmax is several times slower on rows that don't fill its vectors.
    precise = torch.float32 if scores.shape[-1] % 32 else None
    return dropout(scores.softmax(-1, dtype=precise).to(value.dtype), rate) @ value


def layer_norm(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if inputs.is_cpu and inputs.dtype == torch.bfloat16 and weight.requires_grad:
        # The CPU kernel would sum the gradients of the weight and the bias in bfloat16, losing 3%.
        return torch.addcmul(bias, functional.layer_norm(inputs, weight.shape), weight)
    return functional.layer_norm(inputs, weight.shape, weight, bias)


def seed_dropout(seed: int, device: torch.device) -> None:
    """For this thread. A CUDA graph reads the seed afresh at each replay."""
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    else:
        _offsets.random.seed(seed)


def dropout(inputs: Tensor, rate: float) -> Tensor:
    if not rate:
        return inputs
    return functional.dropout(inputs, rate) if inputs.is_cuda else inputs * _noise(inputs, rate)


def add_with_dropout(residual: Tensor, update: Tensor, rate: float) -> Tensor:
    if rate and update.is_cpu:
        return torch.addcmul(residual, update, _noise(update, rate))
    return residual + dropout(update, rate)


def _noise(like: Tensor, rate: float) -> Tensor:
    """A dropout mask, cut at a random offset from a long one: drawing costs a CPU 50 times more."""
    bank = _noise_bank((like.numel() // _NOISE_OFFSETS + 2) * _NOISE_OFFSETS, rate, like.dtype)
    return bank.narrow(0, _offsets.random.randrange(_NOISE_OFFSETS), like.numel()).view(like.shape)


@lru_cache(maxsize=16)
def _noise_bank(size: int, rate: float, dtype: torch.dtype) -> Tensor:
    kept = torch.rand(size, generator=torch.Generator().manual_seed(size)) >= rate
    return (kept / (1 - rate)).to(dtype)
