"""Compiling the layers and the losses, where that repays its time."""

from dataclasses import replace
from typing import Any

import torch

from ..model.transformer import Transformer
from .objective import Objective

# On an H100, compiling takes 20 s a batch shape and saves about a microsecond a token.
_TOKENS_TO_REPAY = 40_000_000


def worth_compiling(device: torch.device, target_tokens: int) -> bool:
    """Decided from the settings, never from a clock. On a CPU, compiled layers are slower than ours."""
    return device.type == "cuda" and target_tokens >= _TOKENS_TO_REPAY


def compiled(network: Transformer, objective: Objective, backend: Any = "inductor") -> Objective:
    """Compiles the student's and the teachers' layers in place, and returns the objective to use.

    The compiled code is cached by function, so a worker's later stages reuse it. λ, τ, the learning rate
    and the EWC strength are all applied outside it, so changing them compiles nothing.
    """
    for model in (network, *objective.teachers.values()):
        for layer in (*model.encoder.each, *model.decoder.each):
            layer.compile(backend=backend)
    return replace(
        objective,
        cross_entropy=torch.compile(objective.cross_entropy, backend=backend),
        divergences={
            name: torch.compile(each, backend=backend) for name, each in objective.divergences.items()
        },
    )
