"""A model as Transformers' M2M100 or, if it is post-norm, Marian."""

import json
import warnings
from pathlib import Path
from typing import Any

from torch.nn import functional

from ..corpus.subwords import BEGIN, END, PAD, UNKNOWN, WORD_START, Subwords
from .hugging_face import POSITIONS, layer_names, quiet_transformers
from .saved import Model


def to_transformers(model: Model, folder: Path) -> None:
    """Both have one size for the two tables, so the smaller is padded, and its spare ids are suppressed."""
    transformers = quiet_transformers()
    network, shape = model.network, model.network.shape
    size = max(shape.source_pieces, shape.target_pieces)
    ids: Any = {
        "bos_token_id": BEGIN,
        "pad_token_id": PAD,
        "eos_token_id": END,
        "decoder_start_token_id": PAD if shape.starts_from_pad else END,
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
    family = (
        {}
        if shape.pre_norm
        else {"share_encoder_decoder_embeddings": shape.tied, "forced_eos_token_id": None}
    )
    config = (transformers.M2M100Config if shape.pre_norm else transformers.MarianConfig)(
        vocab_size=size,
        d_model=shape.width,
        max_position_embeddings=POSITIONS,
        tie_word_embeddings=shape.tied,
        activation_function=shape.activation,
        scale_embedding=shape.scale_embeddings,
        **family,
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
    if network.output_bias is not None:
        weights["final_logits_bias"] = functional.pad(network.output_bias, (0, size - shape.target_pieces))[
            None
        ]
    exported = transformers.AutoModelForSeq2SeqLM.from_config(config)
    exported.load_state_dict({name: weights.get(name, own) for name, own in exported.state_dict().items()})
    tag = model.target.tag
    exported.generation_config = transformers.GenerationConfig(
        suppress_tokens=sorted({*model.target.never_output, *range(shape.target_pieces, size)} - {tag}),
        forced_bos_token_id=tag,
        begin_suppress_tokens=[END],
        max_length=512,
        **ids,
    )
    exported.save_pretrained(folder)
    if model.source.tag is None:
        _save_marian_tokeniser(model, folder)
    else:
        _tagging_tokeniser(model.source, model.target.tag if shape.tied else None).save_pretrained(folder)
        if not shape.tied:
            _tagging_tokeniser(model.target, None).save_pretrained(folder / "target")


def _save_marian_tokeniser(model: Model, folder: Path) -> None:
    for name, subwords in (("vocab.json", model.source), ("target_vocab.json", model.target)):
        (folder / name).write_text(json.dumps({piece: index for index, piece in enumerate(subwords.pieces)}))
    files = [str(folder / name) for name in ("source.spm", "target.spm", "vocab.json", "target_vocab.json")]
    tokeniser = quiet_transformers().MarianTokenizer
    with warnings.catch_warnings(action="ignore"):
        tokeniser(*files, separate_vocabs=True).save_pretrained(folder)


def _tagging_tokeniser(subwords: Subwords, other_tag: int | None) -> Any:
    """Marian's can't put a tag before each line by itself."""
    from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
    from transformers.tokenization_utils_base import generate_merges

    from ..corpus.foreign import Piece, Proto

    proto, pieces = Proto.FromString(subwords.serialised), subwords.pieces
    scores = {each.piece: each.score for each in proto.pieces if each.type == Piece.NORMAL}
    if proto.trainer_spec.model_type == proto.trainer_spec.BPE:
        ids = {piece: index for index, piece in enumerate(pieces)}
        merges = generate_merges({piece: ids[piece] for piece in scores}, scores)
        tokeniser = Tokenizer(models.BPE(ids, merges, byte_fallback=True))
    else:
        tokeniser = Tokenizer(
            models.Unigram([(piece, scores.get(piece, -1e6)) for piece in pieces], UNKNOWN, True)
        )
    if table := proto.normalizer_spec.precompiled_charsmap:
        steps = [
            normalizers.Precompiled(table),
            normalizers.Strip(),
            normalizers.Replace(Regex(" {2,}"), " "),
        ]
        tokeniser.normalizer = normalizers.Sequence(steps)
    tokeniser.pre_tokenizer = pre_tokenizers.Metaspace()
    tokeniser.decoder = decoders.Sequence(
        [
            decoders.Replace(WORD_START, " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1, 0),
        ]
    )
    marks = [(pieces[index], index) for index in (subwords.tag, END) if index is not None]
    template = [name for name, _ in marks[:-1]] + ["$A", pieces[END]]
    tokeniser.post_processor = processors.TemplateProcessing(single=template, special_tokens=marks)
    return quiet_transformers().PreTrainedTokenizerFast(
        tokenizer_object=tokeniser,
        pad_token=pieces[PAD],
        eos_token=pieces[END],
        extra_special_tokens=[pieces[tag] for tag in {subwords.tag, other_tag} if tag is not None],
    )
