"""The loss terms. Each is summed over positions, times a weight for each position that is 0 on padding.

The terms over the vocabulary return their gradient with their value. Autograd would keep and revisit
several float32 copies of the logits, which are the largest tensors of a step.
"""

from collections.abc import Callable
from math import log
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..model import kernels

Criterion = Callable[[Tensor, slice], tuple[Tensor, Tensor]]
"""The logits of a slice of the positions, to each position's loss and its gradient by those logits."""
_LOGITS_AT_ONCE = {"cpu": 1 << 20, "cuda": 1 << 27}


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    probabilities = logits.softmax(-1, dtype=torch.float32)
    labels = labels.unsqueeze(1)
    of_label = probabilities.gather(1, labels)
    loss = -of_label.clamp(min=1e-37).log()
    if smoothing:
        loss = loss + smoothing * (logits.gather(1, labels).float() - logits.mean(-1, keepdim=True))
        probabilities.sub_(smoothing / logits.shape[1])
    gradient = probabilities.scatter_(1, labels, of_label - (1 - smoothing) - smoothing / logits.shape[1])
    return loss.squeeze(1), gradient


def kl_divergence(logits: Tensor, teacher_logits: Tensor) -> tuple[Tensor, Tensor]:
    """KL(teacher ‖ student)."""
    student, teacher = (each.log_softmax(-1, dtype=torch.float32) for each in (logits, teacher_logits))
    wanted = teacher.exp()
    return torch.linalg.vecdot(wanted, teacher - student), student.exp_().sub_(wanted)


def js_divergence(logits: Tensor, teacher_logits: Tensor) -> tuple[Tensor, Tensor]:
    student, teacher = (each.log_softmax(-1, dtype=torch.float32) for each in (logits, teacher_logits))
    predicted, wanted = student.exp(), teacher.exp()
    middle = (predicted + wanted).clamp_(min=1e-37).log_().sub_(log(2))
    surprise = student.sub_(middle)
    from_student = torch.linalg.vecdot(predicted, surprise)
    from_teacher = torch.linalg.vecdot(wanted, teacher.sub_(middle))
    return (from_student + from_teacher) / 2, surprise.sub_(from_student.unsqueeze(1)).mul_(predicted).mul_(
        0.5
    )


def encoder_distillation(
    states: Tensor, teacher_states: Tensor, weights: Tensor, temperature: float
) -> Tensor:
    """KL(teacher ‖ student) between softmaxes over the hidden dimension."""
    student, teacher = ((each.float() / temperature).log_softmax(-1) for each in (states, teacher_states))
    return (functional.kl_div(student, teacher, reduction="none", log_target=True).sum(-1) * weights).sum()


def projected_loss(
    states: Tensor, table: Tensor, bias: Tensor | None, weights: Tensor, criterion: Criterion
) -> Tensor:
    """Project [..., width] states on the vocabulary and apply the criterion, a few positions at a time."""
    loss: Tensor = _ProjectedLoss.apply(states.flatten(0, -2), table, bias, weights.flatten(), criterion)
    return loss


class _ProjectedLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        states: Tensor,
        table: Tensor,
        bias: Tensor | None,
        weights: Tensor,
        criterion: Criterion,
    ) -> Tensor:
        logits = kernels.linear(states, table, bias)
        losses = torch.empty_like(weights)
        at_once = max(1, _LOGITS_AT_ONCE[states.device.type] // len(table))
        for start in range(0, len(states), at_once):
            positions = slice(start, start + at_once)
            # The gradient takes the logits' place while they are still in the cache.
            losses[positions], logits[positions] = criterion(logits[positions], positions)
        context.save_for_backward(states, table, weights, logits)
        return losses.dot(weights)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        states, table, weights, gradient = context.saved_tensors
        # The weights go on the narrow side of each product, not on the vocabulary-wide gradient.
        scale = (weights * upstream).unsqueeze(1)
        _, for_table, for_bias, *_ = context.needs_input_grad
        return (
            ((gradient @ table) * scale).to(states.dtype),
            gradient.T @ (states * scale).to(states.dtype) if for_table else None,
            (gradient.T @ scale.to(states.dtype)).squeeze(1) if for_bias else None,
            None,
            None,
        )
