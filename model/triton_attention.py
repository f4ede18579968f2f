"""Attention in Triton, for rows so short that all their keys fit in one block."""
# mypy: disable-error-code="untyped-decorator"

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_MOST_KEYS = 128
_HEAD_WIDTHS = (16, 32, 64)


def fits(key: Tensor) -> bool:
    return key.shape[2] <= _MOST_KEYS and key.shape[3] in _HEAD_WIDTHS


class ShortAttention(torch.autograd.Function):
    """Takes and gives [rows, heads, positions, head width] views of [rows, positions, ...] tensors."""

    @staticmethod
    def forward(context: Any, query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
        output, sizes = _empty_heads(query), _sizes(query, key)
        grid = (len(query) * query.shape[1], triton.cdiv(query.shape[2], sizes["query_block"]))
        _forward[grid](query, key, value, bias, output, **sizes)
        context.save_for_backward(query, key, value, bias)
        return output

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, bias = context.saved_tensors
        gradients = [_empty_heads(each) for each in (query, key, value)]
        upstream = upstream.transpose(1, 2).contiguous()
        grid = (len(query) * query.shape[1],)
        _backward[grid](query, key, value, bias, upstream, *gradients, **_sizes(query, key))
        return (*gradients, None)


def _empty_heads(like: Tensor) -> Tensor:
    """Laid out by position, so that joining the heads copies nothing."""
    rows, heads, positions, width = like.shape
    return like.new_empty(rows, positions, heads, width).transpose(1, 2)


def _sizes(query: Tensor, key: Tensor) -> dict[str, int]:
    key_block = 64 if key.shape[2] <= 64 else _MOST_KEYS
    return {
        "queries": query.shape[2],
        "keys": key.shape[2],
        "query_stride": query.stride(2),
        "key_stride": key.stride(2),
        "heads": query.shape[1],
        "head_width": query.shape[3],
        "query_block": 64,
        "key_block": key_block,
        "num_warps": key_block // 16,
    }


@triton.jit
def _block(
    base: tl.tensor,
    at: tl.tensor,
    count: tl.tensor,
    stride: tl.tensor,
    heads: tl.constexpr,
    head_width: tl.constexpr,
) -> tl.tensor:
    """Pointers to some positions of this program's row and head."""
    row, head = tl.program_id(0) // heads, tl.program_id(0) % heads
    return base + (row * count + at) * stride + head * head_width + tl.arange(0, head_width)[None, :]


@triton.jit
def _weights(
    query: tl.tensor,
    key: tl.tensor,
    bias: tl.tensor,
    at: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    heads: tl.constexpr,
) -> tl.tensor:
    column = tl.arange(0, key.shape[0])[None, :]
    places = (tl.program_id(0) // heads * queries + at) * keys + column
    scores = tl.dot(query, tl.trans(key), input_precision="ieee") * tl.rsqrt(
        tl.cast(key.shape[1], tl.float32)
    )
    scores += tl.load(bias + places, (at < queries) & (column < keys), 0.0)
    scores = tl.where(column < keys, scores, -float("inf"))
    weights = tl.exp(scores - tl.max(scores, 1)[:, None])
    return weights / tl.sum(weights, 1)[:, None]


@triton.jit(do_not_specialize=["queries", "keys"])
def _forward(
    query: tl.tensor,
    key: tl.tensor,
    value: tl.tensor,
    bias: tl.tensor,
    output: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    query_stride: tl.tensor,
    key_stride: tl.tensor,
    heads: tl.constexpr,
    head_width: tl.constexpr,
    query_block: tl.constexpr,
    key_block: tl.constexpr,
) -> None:
    at = tl.program_id(1) * query_block + tl.arange(0, query_block)[:, None]
    key_at = tl.arange(0, key_block)[:, None]
    q = tl.load(_block(query, at, queries, query_stride, heads, head_width), at < queries, 0.0)
    k = tl.load(_block(key, key_at, keys, key_stride, heads, head_width), key_at < keys, 0.0)
    v = tl.load(_block(value, key_at, keys, key_stride, heads, head_width), key_at < keys, 0.0)
    mixed = tl.dot(_weights(q, k, bias, at, queries, keys, heads).to(v.dtype), v, input_precision="ieee")
    tl.store(_block(output, at, queries, heads * head_width, heads, head_width), mixed, at < queries)


@triton.jit(do_not_specialize=["queries", "keys"])
def _backward(
    query: tl.tensor,
    key: tl.tensor,
    value: tl.tensor,
    bias: tl.tensor,
    upstream: tl.tensor,
    by_query: tl.tensor,
    by_key: tl.tensor,
    by_value: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    query_stride: tl.tensor,
    key_stride: tl.tensor,
    heads: tl.constexpr,
    head_width: tl.constexpr,
    query_block: tl.constexpr,
    key_block: tl.constexpr,
) -> None:
    key_at, width = tl.arange(0, key_block)[:, None], heads * head_width
    k = tl.load(_block(key, key_at, keys, key_stride, heads, head_width), key_at < keys, 0.0)
    v = tl.load(_block(value, key_at, keys, key_stride, heads, head_width), key_at < keys, 0.0)
    by_k, by_v = tl.zeros(k.shape, tl.float32), tl.zeros(k.shape, tl.float32)
    first = 0
    while first < queries:
        at = first + tl.arange(0, query_block)[:, None]
        q = tl.load(_block(query, at, queries, query_stride, heads, head_width), at < queries, 0.0)
        by_mixed = tl.load(_block(upstream, at, queries, width, heads, head_width), at < queries, 0.0)
        weights = _weights(q, k, bias, at, queries, keys, heads)
        by_weights = tl.dot(by_mixed, tl.trans(v), input_precision="ieee")
        by_scores = weights * (by_weights - tl.sum(weights * by_weights, 1)[:, None])
        by_products = (by_scores * tl.rsqrt(tl.cast(head_width, tl.float32))).to(q.dtype)
        by_v += tl.dot(tl.trans(weights.to(q.dtype)), by_mixed, input_precision="ieee")
        by_k += tl.dot(tl.trans(by_products), q, input_precision="ieee")
        by_q = tl.dot(by_products, k, input_precision="ieee")
        tl.store(_block(by_query, at, queries, width, heads, head_width), by_q, at < queries)
        first += query_block
    tl.store(_block(by_key, key_at, keys, width, heads, head_width), by_k, key_at < keys)
    tl.store(_block(by_value, key_at, keys, width, heads, head_width), by_v, key_at < keys)
