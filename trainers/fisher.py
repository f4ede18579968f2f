"""The diagonal empirical Fisher."""

import torch

from ..model.transformer import Transformer, Weights
from ..stages.events import Report, reporting
from .validation import HeldOut

FISHER_FILE = "fisher.safetensors"


def diagonal_fisher(network: Transformer, held_out: HeldOut, report: Report) -> Weights:
    """The mean over sentences of each one's squared gradient, which a batch's squared gradient is not."""
    weights = dict(network.requires_grad_().named_parameters())
    sums = [torch.zeros_like(weight) for weight in weights.values()]
    count = len(held_out.references)
    for sentence in reporting(held_out.batches(most_tokens=1), count, report, every=100):
        loss = held_out.objective(network, sentence, 1.0)
        gradients = torch.autograd.grad(loss, list(weights.values()), materialize_grads=True)
        torch._foreach_addcmul_(sums, gradients, gradients)
    return {name: total / count for name, total in zip(weights, sums, strict=True)}
