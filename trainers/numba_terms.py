"""The loss terms that would pass over the logits or the weights many times, as one CPU kernel each."""
# mypy: disable-error-code="untyped-decorator"

import numpy as np
import torch
from torch import Tensor

from ..model.numba_kernels import Array, F, kernel, log, read, rounded, rows_of, softmax


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    gradient = torch.empty_like(logits)
    losses = _cross_entropy(logits.dtype)(rows_of(logits), labels.numpy(), F(smoothing), rows_of(gradient))
    return torch.from_numpy(losses), gradient


def divergence(logits: Tensor, teacher_logits: Tensor, kind: str, weight: float) -> tuple[Tensor, Tensor]:
    gradient, rows = torch.empty_like(logits), (rows_of(logits), rows_of(teacher_logits))
    losses = _divergence(logits.dtype)(*rows, F(weight), kind == "js", rows_of(gradient))
    return torch.from_numpy(losses), gradient


def pull(gradient: Tensor, weights: Tensor, origin: Tensor, stiffness: Tensor) -> Tensor:
    return torch.tensor(_pull(None)(*(each.numpy() for each in (gradient, weights, origin, stiffness))))


@kernel
def _cross_entropy(logits: Array, labels: Array, smoothing: F, gradient: Array) -> Array:
    rows, pieces = logits.shape
    losses, masses, share = np.empty(rows, F), np.empty(pieces, F), smoothing / F(pieces)
    for row in range(rows):
        (scale, normaliser), label, total = softmax(logits[row], masses), labels[row], F(0)
        for at in range(pieces):
            total += read(logits[row, at])
            gradient[row, at] = rounded(masses[at] * scale - share, gradient)
        gradient[row, label] = rounded(masses[label] * scale - share - (F(1) - smoothing), gradient)
        losses[row] = normaliser - (F(1) - smoothing) * read(logits[row, label]) - share * total
    return losses


@kernel
def _divergence(logits: Array, teacher_logits: Array, weight: F, is_js: bool, gradient: Array) -> Array:
    rows, pieces = logits.shape
    losses, surprises = np.empty(rows, F), np.empty(pieces, F)
    own, taught = np.empty(pieces, F), np.empty(pieces, F)
    for row in range(rows):
        own_scale, own_normaliser = softmax(logits[row], own)
        taught_scale, taught_normaliser = softmax(teacher_logits[row], taught)
        from_student, from_teacher = F(0), F(0)
        if is_js:
            for at in range(pieces):
                predicted, wanted = own[at] * own_scale, taught[at] * taught_scale
                middle = log((predicted + wanted) / F(2))
                surprises[at] = surprise = read(logits[row, at]) - own_normaliser - middle
                from_student += predicted * surprise
                from_teacher += wanted * (read(teacher_logits[row, at]) - taught_normaliser - middle)
            for at in range(pieces):
                by_logit = own[at] * own_scale * (surprises[at] - from_student)
                gradient[row, at] = rounded(weight / F(2) * by_logit, gradient)
            losses[row] = weight / F(2) * (from_student + from_teacher)
        else:
            for at in range(pieces):
                predicted, wanted = own[at] * own_scale, taught[at] * taught_scale
                from_teacher += wanted * (read(teacher_logits[row, at]) - read(logits[row, at]))
                gradient[row, at] = rounded(weight * (predicted - wanted), gradient)
            losses[row] = weight * (from_teacher + own_normaliser - taught_normaliser)
    return losses


@kernel
def _pull(gradient: Array, weights: Array, origin: Array, stiffness: Array) -> float:
    penalty = 0.0
    for at in range(len(weights)):
        drift = weights[at] - origin[at]
        gradient[at] += drift * stiffness[at]
        penalty += drift * drift * stiffness[at]
    return penalty / 2
