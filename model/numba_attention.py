"""Attention on a CPU that visits only the keys which a query may see: its own sentence's, or ancestors'."""
# mypy: disable-error-code="untyped-decorator"

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .attention import Mask
from .numba_heads import Heads, add_scaled, dot, heads_of, load, store, zeros
from .numba_kernels import Array, F, exp, helper, kernel


def attend(queries: Tensor, memory: Tensor | None, heads: int, mask: Mask) -> Tensor:
    pairs = mask.in_form(_pairs_of, queries.shape[1])
    if not torch.is_grad_enabled():
        return _mix(queries, memory, heads, pairs)[0]
    mixed: Tensor = _Attention.apply(queries, memory, heads, pairs)  # type: ignore[no-untyped-call]
    return mixed


def _mix(queries: Tensor, memory: Tensor | None, heads: int, pairs: Array) -> tuple[Tensor, Array]:
    """The output, and each pair's weight for each head."""
    rows, positions, width = queries.shape
    width //= 3 if memory is None else 1
    output, head_width = queries.new_empty(rows, positions, width), width // heads
    tensors = *_parts(queries, memory, head_width), *heads_of(output, head_width)
    return output, _forward((queries.dtype, head_width))(*tensors, *pairs, heads, F(head_width**-0.5))


def _parts(queries: Tensor, memory: Tensor | None, head_width: int) -> list[Heads]:
    if memory is None:
        return heads_of(queries, head_width, 3)
    return heads_of(queries, head_width) + heads_of(memory, head_width, 2)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, queries: Tensor, memory: Tensor | None, heads: int, pairs: Array) -> Tensor:
        output, weights = _mix(queries, memory, heads, pairs)
        context.save_for_backward(queries, memory)
        context.rest = weights, pairs
        return output

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (queries, memory), (weights, pairs) = context.saved_tensors, context.rest
        upstream, head_width = upstream.contiguous(), upstream.shape[2] // len(weights)
        gradients = torch.empty_like(queries), None if memory is None else torch.empty_like(memory)
        keys = (queries if memory is None else memory).shape[1]
        sums = torch.zeros(2, keys, head_width)
        _backward((queries.dtype, head_width))(
            *_parts(queries, memory, head_width),
            *heads_of(upstream, head_width),
            *_parts(*gradients, head_width),
            *heads_of(sums, head_width),
            weights,
            *pairs,
            keys,
            F(head_width**-0.5),
        )
        return *gradients, None, None


def _pairs_of(visible: Tensor, queries: int) -> Array:
    return _list_pairs(None)(visible.contiguous().numpy(), queries)


@kernel
def _list_pairs(visible: Array, queries: int) -> tuple[Array, Array]:
    """The keys that a query sees are `seen[starts[row, query] : starts[row, query + 1]]`."""
    rows, masks, keys = visible.shape
    starts, seen = np.empty((rows, queries + 1), np.int64), np.empty(rows * queries * keys + 1, np.int32)
    count = 0
    for row in range(rows):
        for query in range(queries):
            starts[row, query] = count
            for key in range(keys):
                seen[np.uint64(count)] = key
                count += visible[row, min(query, masks - 1), key]
        starts[row, queries] = count
    return starts, seen[:count]


@kernel
def _forward(
    query: Heads, key: Heads, value: Heads, output: Heads, starts: Array, seen: Array, heads: int, scale: F
) -> Array:
    weights, queries = np.empty((heads, len(seen)), F), starts.shape[1] - 1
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
    return weights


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
