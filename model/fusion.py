"""The kernels of a training step on a GPU, where a small batch leaves most of the chip idle.

Weights' gradients are added straight to their float32 `.grad`. Nothing later in the backward pass waits
for them, so they run on streams of their own, beside it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from . import kernels
from .fused_attention import ShortAttention, fits
from .fused_norm import AddAndNorm
from .hardware import side_stream


class Fusion:
    def __init__(self, device: torch.device) -> None:
        self.seed = torch.zeros((), dtype=torch.int64, device=device)
        self._masks = 0
        self._streams: set[torch.cuda.Stream] = set()
        self._in_use: list[Tensor] = []

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Around one forward and backward pass."""
        kernels.thread.fusion, self._masks = self, 0
        try:
            yield
        finally:
            kernels.thread.fusion = None
            while self._streams:
                torch.cuda.current_stream().wait_stream(self._streams.pop())
            self._in_use.clear()

    @contextmanager
    def aside(self, name: str, *reads: Tensor) -> Iterator[None]:
        stream = side_stream(self.seed.device, name)
        if stream:
            stream.wait_stream(torch.cuda.current_stream())
            self._streams.add(stream)
            # Once freed, their memory could be used again before that stream has read it.
            self._in_use += reads
        with torch.cuda.stream(stream):
            yield

    def linear(self, inputs: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
        flat: Tensor = _Linear.apply(inputs.flatten(0, -2), weight, bias, relu, self)
        return flat.unflatten(0, inputs.shape[:-1])

    def embedding(self, tokens: Tensor, table: Tensor) -> Tensor:
        rows: Tensor = _Embedding.apply(tokens, table)
        return rows

    def add_and_norm(
        self, states: Tensor, update: Tensor | None, rate: float, weight: Tensor, bias: Tensor
    ) -> tuple[Tensor, Tensor]:
        self._masks += 1
        total, normed = AddAndNorm.apply(states, update, weight, bias, rate, self.seed, self._masks)
        return total, normed

    def attend(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor | None:
        """None for the shapes that PyTorch's own kernel must take."""
        return ShortAttention.apply(query, key, value, bias) if fits(key) else None


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, inputs: Tensor, weight: Tensor, bias: Tensor, relu: bool, fusion: Fusion
    ) -> Tensor:
        outputs = (torch._addmm_activation if relu else torch.addmm)(bias, inputs, weight.T)
        context.save_for_backward(inputs, outputs if relu else None)
        context.rest = weight, bias, fusion
        return outputs

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, rectified), (weight, bias, fusion) = context.saved_tensors, context.rest
        if rectified is not None:
            upstream = torch.ops.aten.threshold_backward(upstream, rectified, 0)
        if weight.requires_grad:
            with fusion.aside("weights", upstream, inputs):
                kernels.add_product(weight.grad, upstream.T, inputs)
            with fusion.aside("biases"):
                bias.grad += upstream.sum(0, dtype=torch.float32)
        return upstream @ weight, None, None, None, None


class _Embedding(torch.autograd.Function):
    """Autograd would fill and add a whole table of zeros."""

    @staticmethod
    def forward(context: Any, tokens: Tensor, table: Tensor) -> Tensor:
        context.rest = tokens, table
        return torch.embedding(table, tokens)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[None, None]:
        tokens, table = context.rest
        table.grad.index_add_(0, tokens.flatten(), upstream.flatten(0, -2).float())
        return None, None
