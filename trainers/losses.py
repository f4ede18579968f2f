"""The loss terms. Each is summed over positions, times a weight for each position that is 0 on padding.

The terms over the vocabulary return their gradient with their value. Autograd would keep and revisit
several float32 copies of the logits, which are the largest tensors of a step.
"""

from collections.abc import Callable
from importlib import import_module
from math import log
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..model import products
from ..model.hardware import Kernels
from ..model.this_thread import thread

Criterion = Callable[[Tensor, slice], tuple[Tensor, Tensor]]
"""The logits of a slice of the positions, to each position's loss and its gradient by those logits."""
_LOGITS_AT_ONCE = {"cpu": 1 << 22, "cuda": 1 << 27}
_FEWEST_POSITIONS = 256


def term_kernels(kernels: Kernels | None = None) -> Any:
    """The module whose `cross_entropy`, `divergence` and `pull` to use: by default, this thread's."""
    kernels = kernels or (thread.fusion.kernels if thread.fusion else "torch")
    return import_module(".losses" if kernels == "torch" else f".{kernels}_terms", __package__)


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    # The kernel works in float32 and rounds only its result, as the gradient would be rounded anyway.
    probabilities = logits.softmax(-1)
    labels, pieces = labels.unsqueeze(1), logits.shape[1]
    of_label = probabilities.gather(1, labels).float()
    loss = -of_label.clamp(min=1e-37).log()
    if smoothing:
        loss = loss + smoothing * (logits.gather(1, labels).float() - logits.sum(-1, keepdim=True) / pieces)
        probabilities.sub_(smoothing / pieces)
    at_label = (of_label - (1 - smoothing) - smoothing / pieces).to(logits.dtype)
    # Not scatter_, which on a CPU copies all of a bfloat16 tensor to float32 and back.
    probabilities[torch.arange(len(labels), device=labels.device).unsqueeze(1), labels] = at_label
    return loss.squeeze(1), probabilities


def divergence(logits: Tensor, teacher_logits: Tensor, kind: str, weight: float) -> tuple[Tensor, Tensor]:
    losses, gradient = (_js if kind == "js" else _kl)(logits, teacher_logits)
    return weight * losses, gradient.to(logits.dtype).mul_(weight)


def pull(gradient: Tensor, weights: Tensor, origin: Tensor, stiffness: Tensor) -> Tensor:
    """Adds EWC's gradient, and returns its penalty."""
    drift = weights - origin
    force = drift * stiffness
    gradient += force
    return force.dot(drift) / 2


def _kl(logits: Tensor, teacher_logits: Tensor) -> tuple[Tensor, Tensor]:
    """KL(teacher ‖ student)."""
    student, teacher = (each.log_softmax(-1, dtype=torch.float32) for each in (logits, teacher_logits))
    wanted = teacher.exp()
    return torch.linalg.vecdot(wanted, teacher - student), student.exp_().sub_(wanted)


def _js(logits: Tensor, teacher_logits: Tensor) -> tuple[Tensor, Tensor]:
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
    """Project [..., width] states on the vocabulary and apply the criterion, a few positions at a time.

    The table's gradient is added to its `.grad` at once, so the result must enter the loss unscaled.
    """
    apply: Callable[..., Tensor] = _ProjectedLoss.apply
    return apply(states.flatten(0, -2), (table, bias), weights.flatten(), criterion)


class _ProjectedLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        states: Tensor,
        output: tuple[Tensor, Tensor | None],
        weights: Tensor,
        criterion: Criterion,
    ) -> Tensor:
        (table, bias), losses = output, torch.empty_like(weights)
        context.by_states = by_states = torch.zeros_like(states)
        add_product = thread.fusion.add_product if thread.fusion else products.add_product
        at_once = max(_FEWEST_POSITIONS, _LOGITS_AT_ONCE[states.device.type] // len(table) // 64 * 64)
        for start in range(0, len(states), at_once):
            positions = slice(start, start + at_once)
            losses[positions], gradient = criterion(
                products.project(states[positions], table, bias), positions
            )
            if not context.needs_input_grad[0]:
                continue
            # The weights go on the narrow side of each product, not on the vocabulary-wide gradient.
            scale = weights[positions, None].to(states.dtype)
            scaled = states[positions] * scale
            for span in products.aligned_spans(len(table)):
                by_states[positions].addcmul_(gradient[:, span] @ table[span], scale)
                if table.grad is not None:
                    add_product(table.grad[span], gradient[:, span].T, scaled)
            if bias is not None and bias.grad is not None:
                bias.grad += (scale.T @ gradient).squeeze(0)
        return losses.dot(weights)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return context.by_states, None, None, None
