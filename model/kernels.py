"""Attention, norms and dropout, in the form that is fastest on each device."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from .attention import Mask, join_heads, split_heads
from .this_thread import thread

_NOISE_OFFSETS = 1 << 20


def attend(queries: Tensor, memory: Tensor | None, heads: int, mask: Mask, rate: float) -> Tensor:
    """[rows, positions, width]."""
    fusion = None if rate else thread.fusion
    if fusion and (mixed := fusion.attend(queries, memory, heads, mask)) is not None:
        return mixed
    (query, key, value), bias = split_heads(queries, memory, heads), mask.bias(queries.dtype)
    if query.is_cuda:
        return join_heads(functional.scaled_dot_product_attention(query, key, value, bias, dropout_p=rate))
    # On rows this short, plain products are several times faster than the fused CPU kernel.
    scores = torch.add(bias, query @ key.contiguous().mT, alpha=query.shape[-1] ** -0.5)
    # The bfloat16 softmax is several times slower on rows that don't fill its vectors.
    precise = torch.float32 if scores.shape[-1] % 32 else None
    return join_heads(dropout(scores.softmax(-1, dtype=precise).to(value.dtype), rate) @ value)


def add_and_norm(
    states: Tensor, update: Tensor | None, rate: float, weight: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    """The states plus the update after dropout, and that sum's layer norm."""
    if thread.fusion and torch.is_grad_enabled():
        return thread.fusion.add_and_norm(states, update, rate, weight, bias)
    total = states if update is None else _add_with_dropout(states, update, rate)
    return total, _layer_norm(total, weight, bias)


def _layer_norm(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if inputs.is_cpu and inputs.dtype == torch.bfloat16 and weight.requires_grad:
        # The CPU kernel would sum the gradients of the weight and the bias in bfloat16, losing 3%.
        return torch.addcmul(bias, functional.layer_norm(inputs, weight.shape), weight)
    return functional.layer_norm(inputs, weight.shape, weight, bias)


def seed_dropout(seed: int, device: torch.device) -> None:
    """For this thread. A CUDA graph reads the seed afresh at each replay."""
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    else:
        thread.random.seed(seed)


def dropout(inputs: Tensor, rate: float) -> Tensor:
    if not rate:
        return inputs
    return functional.dropout(inputs, rate) if inputs.is_cuda else inputs * _noise(inputs, rate)


def _add_with_dropout(residual: Tensor, update: Tensor, rate: float) -> Tensor:
    if rate and update.is_cpu:
        return torch.addcmul(residual, update, _noise(update, rate))
    return residual + dropout(update, rate)


def _noise(like: Tensor, rate: float) -> Tensor:
    """A dropout mask, cut at a random offset from a long one: drawing costs a CPU 50 times more."""
    bank = _noise_bank((like.numel() // _NOISE_OFFSETS + 2) * _NOISE_OFFSETS, rate, like.dtype)
    return bank.narrow(0, thread.random.randrange(_NOISE_OFFSETS), like.numel()).view(like.shape)


@lru_cache(maxsize=16)
def _noise_bank(size: int, rate: float, dtype: torch.dtype) -> Tensor:
    kept = torch.rand(size, generator=torch.Generator().manual_seed(size)) >= rate
    return (kept / (1 - rate)).to(dtype)
