"""The shape of a Transformer."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The defaults are our own models', and M2M100's. A language model has no layers on one side."""

    encoder_layers: int
    decoder_layers: int
    width: int
    feed_forward: int
    heads: int
    source_pieces: int
    target_pieces: int
    tied: bool = False
    pre_norm: bool = True
    activation: Literal["relu", "gelu", "silu"] = "relu"
    scale_embeddings: bool = True
    sinusoids: Literal["m2m100", "marian"] = "m2m100"
    output_bias: bool = False
    starts_from_pad: bool = False
    """Marian's decoder opens with the padding's row, where ours opens with the end mark's."""


@dataclass(frozen=True)
class Dropouts:
    residual: float = 0.0
    attention: float = 0.0
    activation: float = 0.0


NO_DROPOUT = Dropouts()
