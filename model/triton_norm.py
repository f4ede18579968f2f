"""Dropout, the residual sum and the next layer norm as one Triton kernel each way."""
# mypy: disable-error-code="untyped-decorator"

from collections.abc import Sequence

import triton
import triton.language as tl
from torch import Tensor

_TILE = 2048
# Each program adds its share of the norm's gradient atomically, so more would only queue.
_MOST_PROGRAMS = 512


def forward(states: Tensor, others: Sequence[Tensor | None], rate: float, seed: Tensor, salt: int) -> None:
    """The mask follows `seed + salt`."""
    rows, sizes = states.shape[:-1].numel(), _sizes(states.shape[-1])
    _forward[(triton.cdiv(rows, sizes["tile"]),)](states, *others, rows, rate, seed, salt, **sizes)


def backward(total: Tensor, others: Sequence[Tensor | None], rate: float, seed: Tensor, salt: int) -> None:
    rows, sizes = total.shape[:-1].numel(), _sizes(total.shape[-1])
    programs = min(triton.cdiv(rows, sizes["tile"]), _MOST_PROGRAMS)
    _backward[(programs,)](total, *others, rows, rate, seed, salt, **sizes)


def _sizes(width: int) -> dict[str, int]:
    block = triton.next_power_of_2(width)
    return {"width": width, "block": block, "tile": max(1, _TILE // block)}


@triton.jit
def _dropped(
    values: tl.tensor, places: tl.tensor, rate: tl.tensor, seed: tl.tensor, salt: tl.tensor
) -> tl.tensor:
    if rate > 0:
        kept = tl.rand(tl.load(seed) + salt, places, n_rounds=7) >= rate
        values = tl.where(kept, values / (1 - rate), 0.0)
    return values


@triton.jit
def _standardised(values: tl.tensor, real: tl.tensor, width: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    centred = tl.where(real, values - tl.sum(values, 1)[:, None] / width, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred, 1)[:, None] / width + 1e-5)
    return centred * scale, scale


@triton.jit(do_not_specialize=["rows", "salt"])
def _forward(
    states: tl.tensor,
    update: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    total: tl.tensor,
    normed: tl.tensor,
    rows: tl.tensor,
    rate: tl.tensor,
    seed: tl.tensor,
    salt: tl.tensor,
    width: tl.constexpr,
    block: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    row, column = tl.program_id(0) * tile + tl.arange(0, tile)[:, None], tl.arange(0, block)[None, :]
    places, real = row * width + column, (row < rows) & (column < width)
    values = tl.load(states + places, real, 0.0).to(tl.float32)
    if update is not None:
        values += _dropped(tl.load(update + places, real, 0.0).to(tl.float32), places, rate, seed, salt)
    # The backward pass sees only the rounded sum.
    rounded = values.to(total.dtype.element_ty)
    tl.store(total + places, rounded, real)
    standard, _ = _standardised(rounded.to(tl.float32), real, width)
    scaled = standard * tl.load(weight + column, column < width) + tl.load(bias + column, column < width)
    tl.store(normed + places, scaled, real)


@triton.jit(do_not_specialize=["rows", "salt"])
def _backward(
    total: tl.tensor,
    weight: tl.tensor,
    by_total: tl.tensor,
    by_normed: tl.tensor,
    by_states: tl.tensor,
    by_update: tl.tensor,
    by_weight: tl.tensor,
    by_bias: tl.tensor,
    rows: tl.tensor,
    rate: tl.tensor,
    seed: tl.tensor,
    salt: tl.tensor,
    width: tl.constexpr,
    block: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    column = tl.arange(0, block)
    gain = tl.load(weight + column, column < width, 0.0).to(tl.float32)[None, :]
    weight_sum, bias_sum = tl.zeros((tile, block), tl.float32), tl.zeros((tile, block), tl.float32)
    first = tl.program_id(0) * tile
    while first < rows:
        row = first + tl.arange(0, tile)[:, None]
        places, real = row * width + column[None, :], (row < rows) & (column[None, :] < width)
        standard, scale = _standardised(tl.load(total + places, real, 0.0).to(tl.float32), real, width)
        upstream = tl.load(by_normed + places, real, 0.0).to(tl.float32)
        weight_sum += upstream * standard
        bias_sum += upstream
        upstream *= gain
        along = tl.sum(upstream, 1)[:, None] + standard * tl.sum(upstream * standard, 1)[:, None]
        gradient = (upstream - along / width) * scale
        if by_total is not None:
            gradient += tl.load(by_total + places, real, 0.0)
        tl.store(by_states + places, gradient, real)
        if by_update is not None:
            tl.store(by_update + places, _dropped(gradient, places, rate, seed, salt), real)
        first += tl.num_programs(0) * tile
    if by_weight is not None:
        tl.atomic_add(by_weight + column, tl.sum(weight_sum, 0), column < width, sem="relaxed")
        tl.atomic_add(by_bias + column, tl.sum(bias_sum, 0), column < width, sem="relaxed")
