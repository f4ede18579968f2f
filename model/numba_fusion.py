"""The kernels of a CPU, where PyTorch spends as long between the products as in them."""
# mypy: disable-error-code="untyped-decorator, no-untyped-call"

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import numba_attention, numba_beam, numba_norm
from .attention import Mask
from .fusion import Fusion
from .numba_kernels import Array, F, kernel, read, rounded, rows_of


class NumbaFusion(Fusion):
    kernels = "numba"

    def __init__(self) -> None:
        self._seed = 0
        self._added_to: set[int] | None = None

    def seed(self, seed: int) -> None:
        self._seed = seed

    def clear(self, gradients: Tensor) -> None:
        super().clear(gradients)
        self._added_to = set()

    def add_product(self, gradient: Tensor, left: Tensor, right: Tensor) -> None:
        """oneDNN writes a product a sixth faster than it adds one, so a step's first replaces the zeros.

        Only an embedding's lookups share a gradient with products, and add to it after them.
        """
        if self._added_to is None or gradient.data_ptr() in self._added_to:
            super().add_product(gradient, left, right)
        else:
            torch.mm(left, right, out=gradient)
            self._added_to.add(gradient.data_ptr())

    def attend(self, queries: Tensor, memory: Tensor | None, heads: int, mask: Mask) -> Tensor:
        return numba_attention.attend(queries, memory, heads, mask)

    def best_extensions(self, scores: Tensor, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return numba_beam.best_extensions(scores, logits)

    def add_linear_gradients(self, weight: Tensor, bias: Tensor, inputs: Tensor, upstream: Tensor) -> None:
        self.add_product(weight, upstream.T, inputs)
        _add_column_sums(bias.dtype)(rows_of(bias), rows_of(upstream))

    def norm_forward(self, first: Tensor, *others: Tensor | None, rate: float, mask: int) -> None:
        self._norm(numba_norm.forward, first, others, rate, mask)

    def norm_backward(self, first: Tensor, *others: Tensor | None, rate: float, mask: int) -> None:
        self._norm(numba_norm.backward, first, others, rate, mask)

    def _norm(
        self,
        direction: Callable[..., Any],
        first: Tensor,
        others: Sequence[Tensor | None],
        rate: float,
        mask: int,
    ) -> None:
        rows = rows_of(first)
        arrays = (rows[:0] if each is None else rows_of(each) for each in others)
        # A mask is a stretch of one sequence of 2³² draws, so neighbouring seeds must start far apart.
        start = hash((self._seed, mask)) & 0xFFFFFFFF
        direction(first.dtype)(rows, *arrays, F(rate), start)


@kernel
def _add_column_sums(sums: Array, matrix: Array) -> None:
    rows, width = matrix.shape
    total = np.zeros(width, F)
    for row in range(rows):
        for at in range(width):
            total[at] += read(matrix[row, at])
    for at in range(width):
        sums[0, at] = rounded(read(sums[0, at]) + total[at], sums)
