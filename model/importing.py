"""A Marian, M2M100 or NLLB model's weights in our own Transformer."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..corpus.subwords import PAD
from ..spaces.errors import InputError
from ..spaces.study import ModelSize
from .architecture import Architecture
from .hugging_face import layer_names, quiet_transformers
from .transformer import Transformer

_ACTIVATIONS: dict[str, Any] = {"relu": "relu", "gelu": "gelu", "swish": "silu", "silu": "silu"}


def import_network(folder: Path, size: ModelSize, source_rows: Tensor, target_rows: Tensor) -> Transformer:
    """The rows give the model's own id for each of ours. Where that is negative, the piece is new."""
    theirs, found = quiet_transformers().AutoModelForSeq2SeqLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    config, state = theirs.config, theirs.state_dict()
    source, target = (state[f"model.{stack}.embed_tokens.weight"] for stack in ("encoder", "decoder"))
    if missing := [name for name in found["missing_keys"] if "embed_positions" not in name]:
        raise InputError(f"The weights in {folder} lack {missing[0]}. Download the model again.")
    if not torch.equal(state["lm_head.weight"], target) or config.activation_function not in _ACTIVATIONS:
        raise InputError(f"The model in {folder} has an untied output layer or an unusual activation.")
    is_marian = config.model_type == "marian"
    shape = Architecture(
        **size.model_dump(),
        source_pieces=len(source_rows),
        target_pieces=len(target_rows),
        tied=torch.equal(source_rows, target_rows) and torch.equal(source, target),
        pre_norm=not is_marian,
        activation=_ACTIVATIONS[config.activation_function],
        scale_embeddings=config.scale_embedding,
        sinusoids="marian" if is_marian else "m2m100",
        output_bias=is_marian,
        starts_from_pad=config.decoder_start_token_id == int(target_rows[PAD]),
    )
    weights = {ours: torch.cat([state[name] for name in names]) for ours, names in layer_names(shape)}
    weights["target_embedding"] = _renumbered(target, target_rows)
    if not shape.tied:
        weights["source_embedding"] = _renumbered(source, source_rows)
    if is_marian:
        weights["output_bias"] = _renumbered(state["final_logits_bias"][0], target_rows)
    return Transformer.from_weights(shape, weights)


def _renumbered(table: Tensor, rows: Tensor) -> Tensor:
    """A new row starts near the mean, whose logit is never the highest, so the output stays what it was."""
    is_new = (rows < 0) | (rows >= len(table))
    renumbered = table[rows.masked_fill(is_new, 0)]
    noise = torch.randn(renumbered[is_new].shape, generator=torch.Generator().manual_seed(0))
    renumbered[is_new] = table.mean(0) + 0.05 * table.std(0) * noise
    return renumbered
