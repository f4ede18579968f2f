"""What a training starts from: its weights, which of them are frozen, and what holds the rest back."""

from dataclasses import replace
from itertools import chain
from typing import Any

import torch
from safetensors.torch import load_file

from ..corpus.subwords import Subwords
from ..model.architecture import Architecture
from ..model.saved import Model
from ..model.transfer import carry_over, compose_rows
from ..model.transformer import Transformer, Weights
from ..stages.kinds import Anchor, Frozen, Training
from .fisher import FISHER_FILE
from .workbench import Workbench


def starting_model(stage: Training, bench: Workbench) -> Model:
    source, target = bench.subwords(stage.source_vocabulary), bench.subwords(stage.target_vocabulary)
    start = stage.start
    last = bench.model(start.models[-1]) if start.models else None
    network = Transformer.random(_architecture(stage, source, target, last), stage.seed).to(bench.device)
    model, weights = (
        Model(network, source, target, stage.languages, stage.transliteration),
        network.state_dict(),
    )
    if last is None:
        return model
    if start.compose_rows:
        compose_rows(last, model)
    donors = chain(map(bench.model, start.models[:-1]), [last])
    for count, donor in enumerate(donors, start=1):
        inherited = donor.network.state_dict()
        if start.averaged:
            torch._foreach_lerp_(list(weights.values()), [inherited[name] for name in weights], 1 / count)
        else:
            carry_over(inherited, donor, weights, model, skip_side=start.random_side)
    return model


def _architecture(stage: Training, source: Subwords, target: Subwords, donor: Model | None) -> Architecture:
    size: dict[str, Any] = stage.size.model_dump() | {
        "source_pieces": len(source),
        "target_pieces": len(target),
    }
    if stage.language_model:
        size["decoder_layers" if stage.language_model == "source" else "encoder_layers"] = 0
    if donor is None:
        return Architecture(**size, tied=source == target)
    # A pretrained model's two vocabularies differ in their tags alone.
    tied = source == target or (donor.network.shape.tied and source.pieces == target.pieces)
    return replace(donor.network.shape, **size, tied=tied)


def frozen_names(frozen: Frozen, network: Transformer) -> set[str]:
    depth = network.shape.decoder_layers
    prefixes = [f"decoder.layers.{layer}." for layer in range(depth - frozen.last_decoder_layers, depth)]
    prefixes += ["target_embedding"] * frozen.target_embeddings
    return {name for name in network.state_dict() if name.startswith(tuple(prefixes))}


def stiffness(stage: Training, model: Model, bench: Workbench) -> Weights | None:
    """Strength × Fisher over the stage's anchors. It is 0 for every weight that starts new."""
    anchors = [term for term in stage.terms if isinstance(term, Anchor)]
    if not anchors:
        return None
    total = {name: torch.zeros_like(weight) for name, weight in model.network.state_dict().items()}
    for anchor in anchors:
        donor = bench.model(anchor.model)
        if anchor.fisher:
            fisher = load_file(bench.store.folder(anchor.fisher) / FISHER_FILE, device=str(bench.device))
        else:
            fisher = {name: torch.ones_like(weight) for name, weight in donor.network.state_dict().items()}
        scaled = {name: anchor.strength * values for name, values in fisher.items()}
        carry_over(scaled, donor, total, model, skip_side=stage.start.random_side)
    return total
