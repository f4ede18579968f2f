"""The kernels of a CPU, where PyTorch spends as long between the products as in them."""
# mypy: disable-error-code="untyped-decorator, no-untyped-call"

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from . import numba_norm, products
from .fusion import Fusion
from .numba_attention import SparseAttention
from .numba_kernels import Array, F, kernel, read, rounded, rows_of


class NumbaFusion(Fusion):
    kernels = "numba"

    def __init__(self) -> None:
        self._seed = 0

    def seed(self, seed: int) -> None:
        self._seed = seed

    def attend(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
        mixed: Tensor = SparseAttention.apply(query, key, value, bias)
        return mixed

    def add_linear_gradients(self, weight: Tensor, bias: Tensor, inputs: Tensor, upstream: Tensor) -> None:
        products.add_product(weight, upstream.T, inputs)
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
