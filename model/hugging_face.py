"""Our weights under the names that Transformers gives them in M2M100 and Marian models."""

from collections.abc import Iterator
from typing import Any

from .architecture import Architecture

POSITIONS = 2048
"""The longest text that an exported model takes."""
_LAYER = {
    "self_norm": ["self_attn_layer_norm"],
    "self_query_key_value": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "self_output": ["self_attn.out_proj"],
    "cross_norm": ["encoder_attn_layer_norm"],
    "cross_query": ["encoder_attn.q_proj"],
    "cross_key_value": ["encoder_attn.k_proj", "encoder_attn.v_proj"],
    "cross_output": ["encoder_attn.out_proj"],
    "feed_norm": ["final_layer_norm"],
    "feed_in": ["fc1"],
    "feed_out": ["fc2"],
}


def quiet_transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def layer_names(shape: Architecture) -> Iterator[tuple[str, list[str]]]:
    """Each weight of ours but the embeddings, with those of theirs that it stacks."""
    for stack, depth in (("encoder", shape.encoder_layers), ("decoder", shape.decoder_layers)):
        modules = {"norm": ["layer_norm"]} if shape.pre_norm else {}
        for layer in range(depth):
            for ours, theirs in _LAYER.items():
                if stack == "decoder" or not ours.startswith("cross"):
                    modules[f"layers.{layer}.{ours}"] = [f"layers.{layer}.{name}" for name in theirs]
        for ours, theirs in modules.items():
            for kind in ("weight", "bias"):
                yield f"{stack}.{ours}.{kind}", [f"model.{stack}.{name}.{kind}" for name in theirs]
