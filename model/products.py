"""Products with the weights, in the form that is fastest on each device."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .this_thread import thread

_ONEDNN_DTYPES = (
    (torch.float32, torch.bfloat16)[: 1 + torch.ops.mkldnn._is_mkldnn_bf16_supported()]
    if torch.backends.mkldnn.is_available()
    else ()
)
_USUAL_ROWS = 256
_ALIGNMENT = 64


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None, *, relu: bool = False) -> Tensor:
    is_frozen = inputs.requires_grad and not weight.requires_grad
    if bias is not None and (bias.grad is not None or is_frozen) and torch.is_grad_enabled():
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
        upstream = upstream.contiguous()
        rows = upstream.flatten(0, -2)
        if weight.grad is not None and fusion:
            fusion.add_linear_gradients(weight.grad, bias.grad, inputs.flatten(0, -2), rows)
        elif weight.grad is not None:
            add_product(weight.grad, rows.T, inputs.flatten(0, -2))
            bias.grad.add_(rows.sum(0))
        return upstream @ weight, None, None, None


def project(states: Tensor, table: Tensor, bias: Tensor | None) -> Tensor:
    """[positions, width] states to logits, with no gradient."""
    if not _aligns():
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
    return [slice(0, cut), slice(cut, pieces)] if _aligns() and 0 < cut < pieces else [slice(0, pieces)]


def _aligns() -> bool:
    return thread.fusion is not None and thread.fusion.kernels == "triton"


def aligned_rows(like: Tensor, width: int) -> Tensor:
    """A GPU's fast kernels need each row to start at an aligned address, whatever its length."""
    return like.new_empty(len(like), width + -width % _ALIGNMENT)[:, :width]


def add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    if total.dtype == left.dtype:
        total.addmm_(left, right)
    else:
        torch.addmm(total, left, right, out_dtype=total.dtype, out=total)


def embedding(tokens: Tensor, table: Tensor) -> Tensor:
    fusion = thread.fusion if torch.is_grad_enabled() else None
    return fusion.embedding(tokens, table) if fusion else functional.embedding(tokens, table)


def packed(weight: Tensor) -> Tensor:
    """A matrix in the layout that `linear` would otherwise make at every call, good for nothing else."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS) if _suits_onednn(weight) else weight


def _suits_onednn(weight: Tensor) -> bool:
    return weight.is_cpu and weight.dtype in _ONEDNN_DTYPES
