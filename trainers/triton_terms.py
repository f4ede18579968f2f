"""The loss terms that would pass over the logits or the weights many times, as one Triton kernel each."""
# mypy: disable-error-code="untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..model import products

_BLOCK = 2048


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    losses, gradient, sizes = _outputs(logits)
    _cross_entropy[(len(logits),)](logits, labels, float(smoothing), losses, gradient, *sizes)
    return losses, gradient


def divergence(logits: Tensor, teacher_logits: Tensor, kind: str, weight: float) -> tuple[Tensor, Tensor]:
    losses, gradient, sizes = _outputs(logits)
    _divergence[(len(logits),)](logits, teacher_logits, float(weight), kind == "js", losses, gradient, *sizes)
    return losses, gradient


def pull(gradient: Tensor, weights: Tensor, origin: Tensor, stiffness: Tensor) -> Tensor:
    penalties = weights.new_empty(triton.cdiv(len(weights), _BLOCK))
    _pull[(len(penalties),)](gradient, weights, origin, stiffness, penalties, len(weights), _BLOCK)
    return penalties.sum()


def _outputs(logits: Tensor) -> tuple[Tensor, Tensor, tuple[int, int, int]]:
    """The logits' rows are padded as `products.aligned_rows` pads them, so whole vectors can be read."""
    losses = logits.new_empty(len(logits), dtype=torch.float32)
    return losses, products.aligned_rows(logits, logits.shape[1]), (logits.shape[1], logits.stride(0), _BLOCK)


@triton.jit
def _read(row: tl.tensor, columns: tl.tensor, pieces: tl.tensor, stride: tl.tensor) -> tl.tensor:
    """Past the end stands a logit that has no probability, but keeps products finite."""
    return tl.where(columns < pieces, tl.load(row + columns, columns < stride).to(tl.float32), -1e9)


@triton.jit
def _normaliser_and_sum(
    row: tl.tensor, pieces: tl.tensor, stride: tl.tensor, block: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    top, mass, sums, first = -1e9, 0.0, tl.zeros((block,), tl.float32), 0
    while first < pieces:
        columns = tl.multiple_of(first, block) + tl.arange(0, block)
        values = _read(row, columns, pieces, stride)
        higher = tl.maximum(top, tl.max(values))
        mass = mass * tl.exp(top - higher) + tl.sum(tl.exp(values - higher))
        sums += tl.where(columns < pieces, values, 0.0)
        top, first = higher, first + block
    return top + tl.log(mass), tl.sum(sums)


@triton.jit
def _cross_entropy(
    logits: tl.tensor,
    labels: tl.tensor,
    smoothing: tl.tensor,
    losses: tl.tensor,
    gradient: tl.tensor,
    pieces: tl.tensor,
    stride: tl.tensor,
    block: tl.constexpr,
) -> None:
    position = tl.program_id(0)
    row, label = logits + position * stride, tl.load(labels + position).to(tl.int32)
    normaliser, total = _normaliser_and_sum(row, pieces, stride, block)
    tl.store(
        losses + position,
        normaliser - (1 - smoothing) * tl.load(row + label).to(tl.float32) - smoothing * total / pieces,
    )
    first = 0
    while first < pieces:
        columns = tl.multiple_of(first, block) + tl.arange(0, block)
        wanted = tl.where(columns == label, 1 - smoothing, 0.0) + smoothing / pieces
        predicted = tl.exp(_read(row, columns, pieces, stride) - normaliser)
        tl.store(gradient + position * stride + columns, predicted - wanted, columns < stride)
        first += block


@triton.jit
def _middle(student: tl.tensor, teacher: tl.tensor) -> tl.tensor:
    return tl.log(tl.maximum((tl.exp(student) + tl.exp(teacher)) / 2, 1e-37))


@triton.jit
def _divergence(
    logits: tl.tensor,
    teacher_logits: tl.tensor,
    weight: tl.tensor,
    is_js: tl.constexpr,
    losses: tl.tensor,
    gradient: tl.tensor,
    pieces: tl.tensor,
    stride: tl.tensor,
    block: tl.constexpr,
) -> None:
    start = tl.program_id(0) * stride
    own, _ = _normaliser_and_sum(logits + start, pieces, stride, block)
    taught, _ = _normaliser_and_sum(teacher_logits + start, pieces, stride, block)
    from_student, from_teacher, first = tl.zeros((block,), tl.float32), tl.zeros((block,), tl.float32), 0
    while first < pieces:
        columns = tl.multiple_of(first, block) + tl.arange(0, block)
        student = _read(logits + start, columns, pieces, stride) - own
        teacher = _read(teacher_logits + start, columns, pieces, stride) - taught
        if is_js:
            middle = _middle(student, teacher)
            from_student += tl.exp(student) * (student - middle)
            from_teacher += tl.exp(teacher) * (teacher - middle)
        else:
            from_teacher += tl.exp(teacher) * (teacher - student)
            tl.store(
                gradient + start + columns, weight * (tl.exp(student) - tl.exp(teacher)), columns < stride
            )
        first += block
    expected = tl.sum(from_student)
    if is_js:
        weight /= 2
        first = 0
        while first < pieces:
            columns = tl.multiple_of(first, block) + tl.arange(0, block)
            student = _read(logits + start, columns, pieces, stride) - own
            middle = _middle(student, _read(teacher_logits + start, columns, pieces, stride) - taught)
            tl.store(
                gradient + start + columns,
                weight * tl.exp(student) * (student - middle - expected),
                columns < stride,
            )
            first += block
    tl.store(losses + tl.program_id(0), weight * (expected + tl.sum(from_teacher)))


@triton.jit
def _pull(
    gradient: tl.tensor,
    weights: tl.tensor,
    origin: tl.tensor,
    stiffness: tl.tensor,
    penalties: tl.tensor,
    count: tl.tensor,
    block: tl.constexpr,
) -> None:
    places = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    real = places < count
    drift = tl.load(weights + places, real, 0.0) - tl.load(origin + places, real, 0.0)
    force = drift * tl.load(stiffness + places, real, 0.0)
    tl.store(gradient + places, tl.load(gradient + places, real) + force, real)
    tl.store(penalties + tl.program_id(0), tl.sum(force * drift) / 2)
