"""A model as CTranslate2's own specification: its converters can't take two vocabularies."""

from pathlib import Path
from typing import Any

import torch

from ..corpus.subwords import END, PAD
from .hugging_face import POSITIONS
from .saved import Model
from .transformer import sinusoids


def to_ctranslate2(model: Model, folder: Path) -> None:
    from ctranslate2.specs import Activation, TransformerSpec

    network, shape = model.network, model.network.shape
    activations = {"relu": Activation.RELU, "gelu": Activation.GELU, "silu": Activation.SWISH}
    spec: Any = TransformerSpec.from_config(
        (shape.encoder_layers, shape.decoder_layers),
        shape.heads,
        pre_norm=shape.pre_norm,
        activation=activations[shape.activation],
    )

    def fill(theirs: Any, ours: Any) -> None:
        names = ("gamma", "beta") if ours.weight.dim() == 1 else ("weight", "bias")
        for name, weight in zip(names, (ours.weight, ours.bias), strict=True):
            setattr(theirs, name, weight.numpy())

    for stack, own in ((spec.encoder, network.encoder), (spec.decoder, network.decoder)):
        waves = sinusoids(POSITIONS, shape.width, shape.sinusoids, torch.float32, torch.device("cpu"))
        stack.position_encodings.encodings = waves.numpy()
        stack.scale_embeddings = shape.scale_embeddings
        if own.norm:
            fill(stack.layer_norm, own.norm)
        for layer, ours in zip(stack.layer, own.each, strict=True):
            attention, feed = layer.self_attention, layer.ffn
            theirs = [attention.layer_norm, *attention.linear]
            theirs += [layer.attention.layer_norm, *layer.attention.linear] if stack is spec.decoder else []
            # Our layers hold their parts in this order too.
            for their_part, our_part in zip(
                [*theirs, feed.layer_norm, feed.linear_0, feed.linear_1], ours.children(), strict=True
            ):
                fill(their_part, our_part)
    spec.encoder.embeddings[0].weight = network.table("source").numpy()
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = network.target_embedding.numpy()
    bias = torch.zeros(shape.target_pieces) if network.output_bias is None else network.output_bias.clone()
    bias[model.target.never_output] = -1e4
    spec.decoder.projection.bias = bias.numpy()
    spec.register_source_vocabulary(model.source.pieces)
    spec.register_target_vocabulary(model.target.pieces)
    start = model.target.pieces[PAD if shape.starts_from_pad else END]
    spec.config.decoder_start_token, spec.config.add_source_eos = start, True
    spec.validate()
    spec.optimize()
    spec.save(str(folder))
