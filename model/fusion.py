"""The kernels of a training step on a GPU, where a small batch leaves most of the chip idle.

Weights' gradients are added straight to their float32 `.grad`. Nothing later in the backward pass waits
for them, so they run on streams of their own, beside it.
"""
# mypy: disable-error-code="untyped-decorator, no-untyped-call"

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from . import products
from .fused_attention import ShortAttention, fits
from .fused_norm import AddAndNorm
from .hardware import side_stream
from .this_thread import thread

_ROWS, _COLUMNS = 128, 64


class Fusion:
    def __init__(self, device: torch.device) -> None:
        self.seed = torch.zeros((), dtype=torch.int64, device=device)
        self._masks = 0
        self._streams: set[torch.cuda.Stream] = set()
        self._in_use: list[Tensor] = []

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Around one forward and backward pass."""
        thread.fusion, self._masks = self, 0
        try:
            yield
        finally:
            thread.fusion = None
            while self._streams:
                torch.cuda.current_stream().wait_stream(self._streams.pop())
            self._in_use.clear()

    def add_linear_gradients(self, weight: Tensor, bias: Tensor, inputs: Tensor, upstream: Tensor) -> None:
        """To the `.grad` buffers that are given."""
        # Once freed, their memory could be used again before the other streams have read it.
        self._in_use += (inputs, upstream)
        with self._aside("weights"):
            products.add_product(weight, upstream.T, inputs)
        with self._aside("biases"):
            grid = (triton.cdiv(len(upstream), _ROWS), triton.cdiv(len(bias), _COLUMNS))
            _add_column_sums[grid](bias, upstream, len(upstream), len(bias), _ROWS, _COLUMNS)

    def _aside(self, name: str) -> torch.cuda.StreamContext:
        if stream := side_stream(self.seed.device, name):
            stream.wait_stream(torch.cuda.current_stream())
            self._streams.add(stream)
        return torch.cuda.stream(stream)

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


@triton.jit(do_not_specialize=["count"])
def _add_column_sums(
    sums: tl.tensor,
    matrix: tl.tensor,
    count: tl.tensor,
    width: tl.tensor,
    rows: tl.constexpr,
    columns: tl.constexpr,
) -> None:
    """PyTorch's own sum takes ten times as long over so few rows."""
    row = tl.program_id(0) * rows + tl.arange(0, rows)[:, None]
    column = tl.program_id(1) * columns + tl.arange(0, columns)
    tile = tl.load(matrix + row * width + column[None, :], (row < count) & (column[None, :] < width), 0.0)
    tl.atomic_add(sums + column, tl.sum(tile.to(tl.float32), 0), column < width, sem="relaxed")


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
