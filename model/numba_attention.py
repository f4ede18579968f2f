"""Attention on a CPU that visits only the keys which a query may see: its own sentence's, or ancestors'."""
# mypy: disable-error-code="untyped-decorator"

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .fusion import empty_heads
from .numba_heads import Heads, add_scaled, dot, heads_of, load, store, zeros
from .numba_kernels import Array, F, exp, helper, kernel, read, rows_of


class SparseAttention(torch.autograd.Function):
    """Takes and gives [rows, heads, positions, head width]. The bias must be 0 where it doesn't hide."""

    @staticmethod
    def forward(context: Any, query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
        output, (rows, heads, queries, width) = empty_heads(query), query.shape
        hidden = rows_of(bias.contiguous()).reshape(rows, -1, key.shape[2])
        weights, starts, seen = _forward((query.dtype, width))(
            *map(heads_of, (query, key, value, output)), hidden, heads, queries, F(width**-0.5)
        )
        context.save_for_backward(query, key, value)
        context.rest = weights, starts, seen
        return output

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value = context.saved_tensors
        upstream = upstream.transpose(1, 2).contiguous().transpose(1, 2)
        gradients, width = [empty_heads(each) for each in (query, key, value)], query.shape[3]
        sums = torch.zeros(2, 1, key.shape[2], width)
        _backward((query.dtype, width))(
            *map(heads_of, (query, key, value, upstream, *gradients, sums)),
            *context.rest,
            key.shape[2],
            F(width**-0.5),
        )
        return (*gradients, None)


@helper
def _visible(hidden: Array, queries: int) -> tuple[Array, Array]:
    """The keys that a query sees are `seen[starts[row, query] : starts[row, query + 1]]`."""
    rows, masks, keys = hidden.shape
    starts, seen = np.empty((rows, queries + 1), np.int64), np.empty(rows * queries * keys + 1, np.int32)
    count = 0
    for row in range(rows):
        for query in range(queries):
            starts[row, query] = count
            for key in range(keys):
                seen[np.uint64(count)] = key
                count += read(hidden[row, min(query, masks - 1), key]) == 0
        starts[row, queries] = count
    return starts, seen[:count]


@kernel
def _forward(
    query: Heads, key: Heads, value: Heads, output: Heads, hidden: Array, heads: int, queries: int, scale: F
) -> tuple[Array, Array, Array]:
    starts, seen = _visible(hidden, queries)
    weights = np.empty((heads, len(seen)), F)
    for row in range(len(starts)):
        for head in range(heads):
            for at in range(queries):
                asking, top = load(query, row, head, at), F(-np.inf)
                for pair in _pairs(starts, row, at, at + 1):
                    score = scale * dot(asking, load(key, row, head, seen[pair]))
                    weights[head, pair], top = score, max(top, score)
                for pair in _pairs(starts, row, at, at + 1):
                    weights[head, pair] -= top
            for pair in _pairs(starts, row, 0, queries):
                weights[head, pair] = exp(weights[head, pair])
            for at in range(queries):
                mixed, mass = zeros(value), F(0)
                for pair in _pairs(starts, row, at, at + 1):
                    mass += weights[head, pair]
                for pair in _pairs(starts, row, at, at + 1):
                    weights[head, pair] = weight = weights[head, pair] / mass
                    mixed = add_scaled(mixed, weight, load(value, row, head, seen[pair]))
                store(output, row, head, at, mixed)
    return weights, starts, seen


@helper
def _pairs(starts: Array, row: int, first: int, last: int) -> range:
    """Unsigned, so that Numba doesn't check them for counting from the end."""
    return range(np.uint64(starts[row, first]), np.uint64(starts[row, last]))


@kernel
def _backward(
    query: Heads,
    key: Heads,
    value: Heads,
    upstream: Heads,
    by_query: Heads,
    by_key: Heads,
    by_value: Heads,
    sums: Heads,
    weights: Array,
    starts: Array,
    seen: Array,
    keys: int,
    scale: F,
) -> None:
    """`sums` holds one head's gradients in float32: the keys' in its first row, the values' in its second."""
    by_weight = np.empty(len(seen), F)
    for row in range(len(starts)):
        for head in range(len(weights)):
            for at in range(starts.shape[1] - 1):
                by_output, mean = load(upstream, row, head, at), F(0)
                for pair in _pairs(starts, row, at, at + 1):
                    other, weight = seen[pair], weights[head, pair]
                    by_weight[pair] = along = dot(by_output, load(value, row, head, other))
                    mean += weight * along
                    store(sums, 1, 0, other, add_scaled(load(sums, 1, 0, other), weight, by_output))
                asking, gradient = load(query, row, head, at), zeros(query)
                for pair in _pairs(starts, row, at, at + 1):
                    other, by_score = seen[pair], scale * weights[head, pair] * (by_weight[pair] - mean)
                    gradient = add_scaled(gradient, by_score, load(key, row, head, other))
                    store(sums, 0, 0, other, add_scaled(load(sums, 0, 0, other), by_score, asking))
                store(by_query, row, head, at, gradient)
            for other in range(keys):
                store(by_key, row, head, other, load(sums, 0, 0, other))
                store(by_value, row, head, other, load(sums, 1, 0, other))
                store(sums, 0, 0, other, zeros(sums))
                store(sums, 1, 0, other, zeros(sums))
