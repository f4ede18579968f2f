"""The kernels of a training step on a GPU, where a small batch leaves most of the chip idle.

Nothing in the backward pass waits for the weights' gradients, so they run on streams of their own.
"""
# mypy: disable-error-code="untyped-decorator, no-untyped-call"

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import triton
import triton.language as tl
from torch import Tensor

from . import triton_norm
from .attention import Mask, join_heads, split_heads
from .fusion import Fusion
from .hardware import side_stream
from .triton_attention import ShortAttention, fits

_ROWS, _COLUMNS = 128, 64


class TritonFusion(Fusion):
    kernels = "triton"

    def __init__(self, device: torch.device) -> None:
        self._seed = torch.zeros((), dtype=torch.int64, device=device)
        self._streams: set[torch.cuda.Stream] = set()
        self._in_use: list[Tensor] = []

    def seed(self, seed: int) -> None:
        self._seed.fill_(seed)

    @contextmanager
    def in_force(self) -> Iterator[None]:
        try:
            with super().in_force():
                yield
        finally:
            while self._streams:
                torch.cuda.current_stream().wait_stream(self._streams.pop())
            self._in_use.clear()

    def add_linear_gradients(self, weight: Tensor, bias: Tensor, inputs: Tensor, upstream: Tensor) -> None:
        # Once freed, their memory could be used again before the other streams have read it.
        self._in_use += (inputs, upstream)
        with self._aside("weights"):
            self.add_product(weight, upstream.T, inputs)
        with self._aside("biases"):
            grid = (triton.cdiv(len(upstream), _ROWS), triton.cdiv(len(bias), _COLUMNS))
            _add_column_sums[grid](bias, upstream, len(upstream), len(bias), _ROWS, _COLUMNS)

    def _aside(self, name: str) -> torch.cuda.StreamContext:
        if stream := side_stream(self._seed.device, name):
            stream.wait_stream(torch.cuda.current_stream())
            self._streams.add(stream)
        return torch.cuda.stream(stream)

    def norm_forward(self, first: Tensor, *others: Tensor | None, rate: float, mask: int) -> None:
        triton_norm.forward(first, others, rate, self._seed, mask)

    def norm_backward(self, first: Tensor, *others: Tensor | None, rate: float, mask: int) -> None:
        triton_norm.backward(first, others, rate, self._seed, mask)

    def attend(self, queries: Tensor, memory: Tensor | None, heads: int, mask: Mask) -> Tensor | None:
        query, key, value = split_heads(queries, memory, heads)
        if not fits(key):
            return None
        return join_heads(ShortAttention.apply(query, key, value, mask.bias(query.dtype)))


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
