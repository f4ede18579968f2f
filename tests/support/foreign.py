"""Small Marian, M2M100 and NLLB models with real tokenisers, saved by Transformers' own classes."""

import json
import warnings
from io import BytesIO

import sentencepiece
import torch
import toy
import transformers
from tokenizers.models import BPE
from transformers.convert_slow_tokenizer import SentencePieceExtractor

SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]


def splitter(path, languages, kind):
    words = [word for language in languages for word in toy.lexicon(language)]
    lines, model = [" ".join(words[at::7]) + ", fi." for at in range(7)] * 5, BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        model_type=kind,
        vocab_size=120,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(str(path))
    return processor.id_to_piece(list(range(3, len(processor))))


def numbered(path, pieces):
    path.write_text(json.dumps({piece: index for index, piece in enumerate(dict.fromkeys(pieces))}))
    return str(path)


def tokeniser(family, folder):
    if family.startswith("marian"):
        source, target = (
            splitter(folder / "s", ["aunt"], "unigram"),
            splitter(folder / "t", ["en"], "unigram"),
        )
        tags = [">>eng<<", ">>fra<<"] * (family == "marian-tags")
        vocabulary = numbered(folder / "v", ["</s>", "<unk>", *tags, *sorted(source + target), "<pad>"])
        return transformers.MarianTokenizer(str(folder / "s"), str(folder / "t"), vocabulary)
    pieces = splitter(folder / "s", ["aunt", "en"], "bpe")
    if family == "m2m100":
        vocabulary = numbered(folder / "v", SPECIAL + sorted(pieces))
        return transformers.M2M100Tokenizer(vocabulary, str(folder / "s"), src_lang="tr", tgt_lang="en")
    extractor = SentencePieceExtractor(str(folder / "s"))
    return transformers.NllbTokenizer(
        {piece: index for index, piece in enumerate(SPECIAL + pieces)},
        extractor.extract(BPE)["merges"],
        src_lang="tur_Latn",
        _spm_precompiled_charsmap=extractor.proto.normalizer_spec.precompiled_charsmap,
    )


def write_model(family, folder):
    """Returns the model, its tokeniser, and the tag that must open an English translation."""
    folder.mkdir(parents=True)
    with warnings.catch_warnings(action="ignore"):
        theirs = tokeniser(family, folder)
    is_marian = family.startswith("marian")
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 64}
    config = (transformers.MarianConfig if is_marian else transformers.M2M100Config)(
        **{f"{stack}_{name}": size for stack in ("encoder", "decoder") for name, size in sizes.items()},
        vocab_size=len(theirs) + (108 if family == "m2m100" else 0),
        d_model=32,
        init_std=0.1,
        scale_embedding=True,
        activation_function="swish" if is_marian else "relu",
        pad_token_id=theirs.pad_token_id,
        eos_token_id=theirs.eos_token_id,
        decoder_start_token_id=theirs.pad_token_id if is_marian else theirs.eos_token_id,
        **{"forced_eos_token_id": None} if is_marian else {},
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    if family == "nllb":
        theirs.tgt_lang = "eng_Latn"
    # An untrained model only repeats one token, which would hide most mistakes.
    source, target = (
        [" ".join(toy.lexicon(side)[at : at + 4]) for at in range(0, 30, 5)] for side in ("aunt", "en")
    )
    batch = theirs(source, text_target=target, return_tensors="pt", padding=True)
    optimiser = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(60):
        optimiser.zero_grad()
        model(**batch).loss.backward()
        optimiser.step()
    model.requires_grad_(False)
    if is_marian:
        model.final_logits_bias.normal_(std=0.1)
    model.save_pretrained(folder)
    theirs.save_pretrained(folder)
    (folder / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    return model, theirs, {"m2m100": "__en__", "nllb": "eng_Latn"}.get(family)
