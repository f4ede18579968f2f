"""The optimiser's two passes over the weights, for a CPU that trains on a bfloat16 copy.

They wait for memory, so each adds up the lanes' parts of the gradient as it goes, and stores no sum.
"""
# mypy: disable-error-code="untyped-decorator"

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..model.numba_kernels import Array, F, helper, kernel, read, rounded, rows_of

_SUMMED_AT_ONCE = 1 << 16


def squared_norm(parts: Sequence[Tensor]) -> Tensor:
    return torch.tensor(_squared_norm((parts[0].dtype, len(parts)))(tuple(map(rows_of, parts))))


def adamw(
    parts: Sequence[Tensor],
    state: Sequence[Tensor],
    step: float,
    excess: float,
    *,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
) -> None:
    """`state` is the weights, the two moments and the copy. `excess` divides the gradient."""
    pace, correction = lr / (1 - beta1**step), (1 - beta2**step) ** -0.5
    numbers = 1 / excess, 1 - beta1, 1 - beta2, 1 - lr * weight_decay, pace, correction, eps
    update = _adamw((parts[0].dtype, len(parts)))
    update(tuple(map(rows_of, parts)), *map(rows_of, state), tuple(map(F, numbers)))


@helper
def _gradient(parts: tuple[Array, ...], at: int) -> F:
    total = F(0)
    for part in range(len(parts)):
        total += read(parts[part][0, np.uint64(at)])
    return total


@kernel
def _squared_norm(parts: tuple[Array, ...]) -> float:
    total, size = 0.0, parts[0].shape[1]
    # In stretches, or a float32 sum would grow too large to notice small squares.
    for start in range(0, size, _SUMMED_AT_ONCE):
        stretch = F(0)
        for at in range(start, min(start + _SUMMED_AT_ONCE, size)):
            value = _gradient(parts, at)
            stretch += value * value
        total += np.float64(stretch)
    return total


@kernel
def _adamw(
    parts: tuple[Array, ...], weights: Array, mean: Array, square: Array, copy: Array, numbers: tuple[F, ...]
) -> None:
    scale, new_mean, new_square, kept, pace, correction, eps = numbers
    for at in range(weights.shape[1]):
        value = _gradient(parts, at) * scale
        mean[0, at] = first = mean[0, at] + new_mean * (value - mean[0, at])
        square[0, at] = second = square[0, at] + new_square * (value * value - square[0, at])
        weights[0, at] = weight = weights[0, at] * kept - pace * first / (np.sqrt(second) * correction + eps)
        copy[0, at] = rounded(weight, copy)
