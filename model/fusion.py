"""Our own kernels, which each do in one pass what takes PyTorch several: Triton's, or Numba's on a CPU.

Weights' gradients are added straight to their `.grad`, where autograd would make a copy to add.
"""
# mypy: disable-error-code="no-untyped-call"

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor

from . import products
from .attention import Mask
from .hardware import Kernels
from .this_thread import thread


class Fusion(ABC):
    kernels: Kernels

    @abstractmethod
    def seed(self, seed: int) -> None:
        """The masks of the next pass follow from it. Its lowest 16 bits are left to count them."""

    def clear(self, gradients: Tensor) -> None:
        """Before a step. They are all the `.grad` buffers."""
        gradients.zero_()

    def add_product(self, gradient: Tensor, left: Tensor, right: Tensor) -> None:
        products.add_product(gradient, left, right)

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Around one forward pass, and its backward pass if it has one."""
        thread.fusion, self._masks = self, 0
        try:
            yield
        finally:
            thread.fusion = None

    @abstractmethod
    def attend(self, queries: Tensor, memory: Tensor | None, heads: int, mask: Mask) -> Tensor | None:
        """None for the shapes that PyTorch must take."""

    @abstractmethod
    def add_linear_gradients(self, weight: Tensor, bias: Tensor, inputs: Tensor, upstream: Tensor) -> None:
        """To the `.grad` buffers that are given."""

    @abstractmethod
    def norm_forward(self, first: Tensor, *others: Tensor | None, rate: float, mask: int) -> None:
        """From states, update, weight and bias, to total and normed."""

    @abstractmethod
    def norm_backward(self, first: Tensor, *others: Tensor | None, rate: float, mask: int) -> None:
        """From total, weight, by_total and by_normed, to by_states, by_update, by_weight and by_bias."""

    def add_and_norm(
        self, states: Tensor, update: Tensor | None, rate: float, weight: Tensor, bias: Tensor
    ) -> tuple[Tensor, Tensor]:
        self._masks += 1
        total, normed = _AddAndNorm.apply(states, update, weight, bias, self, float(rate), self._masks)
        return total, normed

    def best_extensions(self, scores: Tensor, logits: Tensor) -> tuple[Tensor, Tensor, Tensor] | None:
        """For beam search. None if PyTorch must find them."""
        return None

    def embedding(self, tokens: Tensor, table: Tensor) -> Tensor:
        rows: Tensor = _Embedding.apply(tokens, table)
        return rows


def fusion_of(kernels: Kernels, device: torch.device) -> Fusion | None:
    """A compiler is imported only if it is used."""
    if kernels == "triton":
        from .triton_fusion import TritonFusion

        return TritonFusion(device)
    if kernels == "numba":
        from .numba_fusion import NumbaFusion

        return NumbaFusion()
    return None


def in_force(fusion: Fusion | None) -> AbstractContextManager[None]:
    return fusion.in_force() if fusion else nullcontext()


class _AddAndNorm(torch.autograd.Function):
    """The dropout mask isn't kept: the backward pass draws it again from its number."""

    @staticmethod
    def forward(
        context: Any,
        states: Tensor,
        update: Tensor | None,
        weight: Tensor,
        bias: Tensor,
        fusion: Fusion,
        rate: float,
        mask: int,
    ) -> tuple[Tensor, Tensor]:
        total, normed = torch.empty_like(states), torch.empty_like(states)
        fusion.norm_forward(states, update, weight, bias, total, normed, rate=rate, mask=mask)
        context.save_for_backward(total)
        context.set_materialize_grads(False)
        context.rest = weight, bias, update is not None, fusion, rate, mask
        return total, normed

    @staticmethod
    def backward(context: Any, by_total: Tensor | None, by_normed: Tensor) -> tuple[Tensor | None, ...]:
        (total,), (weight, bias, has_update, fusion, rate, mask) = context.saved_tensors, context.rest
        by_states, by_update = torch.empty_like(total), torch.empty_like(total) if has_update else None
        inputs = (total, weight, None if by_total is None else by_total.contiguous(), by_normed.contiguous())
        fusion.norm_backward(*inputs, by_states, by_update, weight.grad, bias.grad, rate=rate, mask=mask)
        return by_states, by_update, None, None, None, None, None


class _Embedding(torch.autograd.Function):
    """Autograd would fill and add a whole table of zeros."""

    @staticmethod
    def forward(context: Any, tokens: Tensor, table: Tensor) -> Tensor:
        context.rest = tokens, table
        return torch.embedding(table, tokens)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[None, None]:
        tokens, table = context.rest
        table.grad.index_add_(0, tokens.flatten(), upstream.flatten(0, -2).to(table.grad.dtype))
        return None, None
