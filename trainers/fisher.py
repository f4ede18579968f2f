"""The diagonal empirical Fisher."""

import torch

from ..model.transformer import Transformer, Weights
from ..stages.events import Report, reporting
from .validation import HeldOut

FISHER_FILE = "fisher.safetensors"


def diagonal_fisher(network: Transformer, held_out: HeldOut, report: Report) -> Weights:
    """The mean over sentences of each one's squared gradient, which a batch's squared gradient is not."""
    weights = dict(network.requires_grad_().named_parameters())
    sums, gradients = ([torch.zeros_like(weight) for weight in weights.values()] for _ in range(2))
    for weight, gradient in zip(weights.values(), gradients, strict=True):
        weight.grad = gradient
    count = len(held_out.references)
    for sentence in reporting(held_out.batches(most_tokens=1), count, report, every=100):
        torch._foreach_zero_(gradients)
        held_out.objective(network, sentence, 1.0).backward()
        torch._foreach_addcmul_(sums, gradients, gradients)
    return {name: total / count for name, total in zip(weights, sums, strict=True)}
