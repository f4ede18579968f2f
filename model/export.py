"""Writing a model that Transformers or CTranslate2 loads with no Forebear code."""

import json
import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from ..corpus.subwords import BEGIN, END, PAD
from ..spaces.errors import InputError
from .hugging_face import layer_names
from .saved import Model
from .transformer import sinusoids

_POSITIONS = 2048


def export(folder: Path, file_format: str, out: Path) -> None:
    model = Model.load(folder, torch.device("cpu"))
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and isn't an empty folder. Choose another --out.")
    if not find_spec(file_format):
        raise InputError(f"This format needs its library: pip install {file_format}")
    if model.transliteration:
        raise InputError(
            "This model transliterates its input, which neither format can do. Use `forebear translate`."
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".draft") as scratch:
        draft = Path(scratch, "model")
        draft.mkdir()
        for side in ("source", "target"):
            (draft / f"{side}.spm").write_bytes(model.subwords(side).serialised)
        (_to_transformers if file_format == "transformers" else _to_ctranslate2)(model, draft)
        draft.rename(out)


def _to_transformers(model: Model, folder: Path) -> None:
    """M2M100 has one size for both tables, so the smaller is padded, and its spare ids are suppressed."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    network, shape = model.network, model.network.shape
    size = max(shape.source_pieces, shape.target_pieces)
    ids: Any = {
        "bos_token_id": BEGIN,
        "pad_token_id": PAD,
        "eos_token_id": END,
        "decoder_start_token_id": END,
    }
    stacks: Any = {
        f"{stack}_{name}": value
        for stack, depth in (("encoder", shape.encoder_layers), ("decoder", shape.decoder_layers))
        for name, value in {
            "layers": depth,
            "attention_heads": shape.heads,
            "ffn_dim": shape.feed_forward,
            "layerdrop": 0.0,
        }.items()
    }
    config = transformers.M2M100Config(
        vocab_size=size,
        d_model=shape.width,
        max_position_embeddings=_POSITIONS,
        tie_word_embeddings=False,
        **ids,
        **stacks,
    )
    source, target = (
        functional.pad(table, (0, 0, 0, size - len(table)))
        for table in map(network.table, ("source", "target"))
    )
    tables = {
        "model.shared": target,
        "model.encoder.embed_tokens": source,
        "model.decoder.embed_tokens": target,
        "lm_head": target,
    }
    weights = {f"{name}.weight": table for name, table in tables.items()}
    for ours, theirs in layer_names(shape):
        weights |= zip(theirs, network.get_parameter(ours).chunk(len(theirs)), strict=True)
    exported = transformers.M2M100ForConditionalGeneration(config)
    exported.load_state_dict(weights)
    exported.generation_config = transformers.GenerationConfig(
        suppress_tokens=[*model.target.never_output, *range(shape.target_pieces, size)],
        begin_suppress_tokens=[END],
        max_length=512,
        **ids,
    )
    exported.save_pretrained(folder)

    for name, subwords in (("vocab.json", model.source), ("target_vocab.json", model.target)):
        (folder / name).write_text(json.dumps({piece: index for index, piece in enumerate(subwords.pieces)}))
    files = [str(folder / name) for name in ("source.spm", "target.spm", "vocab.json", "target_vocab.json")]
    tokeniser: Any = transformers.MarianTokenizer
    with warnings.catch_warnings(action="ignore"):
        tokeniser(*files, separate_vocabs=True).save_pretrained(folder)


def _to_ctranslate2(model: Model, folder: Path) -> None:
    from ctranslate2.specs import TransformerSpec

    network, shape = model.network, model.network.shape
    spec: Any = TransformerSpec.from_config(
        (shape.encoder_layers, shape.decoder_layers), shape.heads, pre_norm=True
    )

    def fill(theirs: Any, ours: Any) -> None:
        names = ("gamma", "beta") if ours.weight.dim() == 1 else ("weight", "bias")
        for name, weight in zip(names, (ours.weight, ours.bias), strict=True):
            setattr(theirs, name, weight.numpy())

    for stack, own in ((spec.encoder, network.encoder), (spec.decoder, network.decoder)):
        waves = sinusoids(_POSITIONS, shape.width, shape.sinusoids, torch.float32, torch.device("cpu"))
        stack.position_encodings.encodings = waves.numpy()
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
    never = torch.zeros(shape.target_pieces)
    never[model.target.never_output] = -1e4
    spec.decoder.projection.bias = never.numpy()
    spec.register_source_vocabulary(model.source.pieces)
    spec.register_target_vocabulary(model.target.pieces)
    spec.config.decoder_start_token, spec.config.add_source_eos = model.target.pieces[END], True
    spec.validate()
    spec.optimize()
    spec.save(str(folder))
