"""The operations whose fastest form depends on the device. docs/performance.md has the timings."""

import threading
from functools import lru_cache
from random import Random
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import functional

if TYPE_CHECKING:
    from .fusion import Fusion

_ONEDNN_DTYPES = (
    (torch.float32, torch.bfloat16)[: 1 + torch.ops.mkldnn._is_mkldnn_bf16_supported()]
    if torch.backends.mkldnn.is_available()
    else ()
)
_USUAL_ROWS = 256
_ALIGNMENT = 64
_NOISE_OFFSETS = 1 << 20
# Finite, so that a padding position, which may see nothing, gets no NaN.
_HIDDEN = -1e4


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.random = Random(0)
        self.fusion: Fusion | None = None


thread = _ThreadState()


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None, *, relu: bool = False) -> Tensor:
    if bias is not None and bias.grad is not None and torch.is_grad_enabled():
        trained: Tensor = _TrainedLinear.apply(inputs, weight, bias, relu)  # type: ignore[no-untyped-call]
        return trained
    if _suits_onednn(weight) and not (
        torch.is_grad_enabled() and (inputs.requires_grad or weight.requires_grad)
    ):
        # It adds the bias in passing. In float32, PyTorch would call MKL, at half speed on AMD's processors.
        then = "relu" if relu else "none"
        product: Tensor = torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, then, [], "")
        return product
    if relu and bias is not None and inputs.is_cuda and not torch.is_grad_enabled():
        return torch._addmm_activation(bias, inputs.flatten(0, -2), weight.T).view(*inputs.shape[:-1], -1)
    product = functional.linear(inputs, weight, bias)
    return product.relu() if relu else product


class _TrainedLinear(torch.autograd.Function):
    """Its products add straight to the weights' `.grad`, where autograd would make a copy to add."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
        outputs = linear(inputs, weight, bias, relu=relu)
        context.save_for_backward(inputs, outputs if relu else None)
        context.rest = weight, bias, thread.fusion
        return outputs

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, rectified), (weight, bias, fusion) = context.saved_tensors, context.rest
        if rectified is not None:
            upstream = torch.ops.aten.threshold_backward.default(upstream, rectified, 0)
        rows = upstream.contiguous().flatten(0, -2)
        if fusion:
            fusion.add_linear_gradients(weight.grad, bias.grad, inputs.flatten(0, -2), rows)
        else:
            weight.grad.addmm_(rows.T, inputs.flatten(0, -2))
            bias.grad.add_(rows.sum(0))
        return (rows @ weight).view(inputs.shape), None, None, None


def project(states: Tensor, table: Tensor, bias: Tensor | None) -> Tensor:
    """[positions, width] states to logits, with no gradient."""
    if not thread.fusion:
        return linear(states, table, bias)
    logits = aligned_rows(states, len(table))
    for span in aligned_spans(len(table)):
        if bias is None:
            torch.mm(states, table[span].T, out=logits[:, span])
        else:
            torch.addmm(bias[span], states, table[span].T, out=logits[:, span])
    return logits


def aligned_spans(pieces: int) -> list[slice]:
    """A vocabulary of odd size would make a GPU's products five times slower, so its end goes apart."""
    cut = pieces - pieces % _ALIGNMENT
    return [slice(0, cut), slice(cut, pieces)] if thread.fusion and 0 < cut < pieces else [slice(0, pieces)]


def aligned_rows(like: Tensor, width: int) -> Tensor:
    """A GPU's fast kernels need each row to start at an aligned address, whatever its length."""
    return like.new_empty(len(like), width + -width % _ALIGNMENT)[:, :width]


def add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    if total.dtype == left.dtype:
        total.addmm_(left, right)
    else:
        torch.addmm(total, left, right, out_dtype=total.dtype, out=total)


def embedding(tokens: Tensor, table: Tensor) -> Tensor:
    return thread.fusion.embedding(tokens, table) if thread.fusion else functional.embedding(tokens, table)


def packed(weight: Tensor) -> Tensor:
    """A matrix in the layout that `linear` would otherwise make at every call, good for nothing else."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS) if _suits_onednn(weight) else weight


def _suits_onednn(weight: Tensor) -> bool:
    return weight.is_cpu and weight.dtype in _ONEDNN_DTYPES


def attention_bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """[rows, queries, keys] booleans to the [rows, 1, queries, keys] term that attention adds."""
    bias = (~visible).to(dtype) * _HIDDEN
    if bias.is_cuda and not torch.is_grad_enabled():
        # Or PyTorch's attention would copy it to aligned rows in every layer.
        bias = aligned_rows(bias.flatten(0, 1), bias.shape[2]).unflatten(0, bias.shape[:2]).copy_(bias)
    return bias.unsqueeze(1)


def split_heads(states: Tensor, parts: int, heads: int) -> tuple[Tensor, ...]:
    """[rows, positions, parts × width] to `parts` tensors of [rows, heads, positions, head width]."""
    split = states.view(*states.shape[:2], parts, heads, -1)
    if states.is_cuda or thread.fusion:
        return tuple(each.transpose(1, 2) for each in (split.unbind(2) if parts > 1 else [split.squeeze(2)]))
    return split.permute(2, 0, 3, 1, 4).contiguous().unbind()


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, rate: float) -> Tensor:
    """All but the bias are [rows, heads, positions, head width]."""
    if thread.fusion and not rate and (mixed := thread.fusion.attend(query, key, value, bias)) is not None:
        return mixed
    if query.is_cuda:
        return functional.scaled_dot_product_attention(query, key, value, bias, dropout_p=rate)
    # On rows this short, plain products are several times faster than the fused CPU kernel.
    scores = torch.add(bias, query @ key.mT, alpha=query.shape[-1] ** -0.5)
    # The bfloat16 softmax is several times slower on rows that don't fill its vectors.
    precise = torch.float32 if scores.shape[-1] % 32 else None
    return dropout(scores.softmax(-1, dtype=precise).to(value.dtype), rate) @ value


def add_and_norm(
    states: Tensor, update: Tensor | None, rate: float, weight: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    """The states plus the update after dropout, and that sum's layer norm."""
    if thread.fusion:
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
