"""The small stages that every method builds with."""

from collections.abc import Iterable
from dataclasses import replace

from ..corpus.transliteration import Transliteration
from ..spaces.study import Decoding
from .kinds import (
    Anchor,
    Encoded,
    Fisher,
    LearntVocabulary,
    Network,
    Pairs,
    Part,
    Sample,
    Text,
    Translation,
    Transliterated,
    Vocabulary,
)

_SAMPLED_COPIES = 16


def encoded(text: Text, vocabulary: Vocabulary) -> Encoded:
    return Encoded(label=f"encode {text.label}", text=text, vocabulary=vocabulary)


def part(
    pairs: Pairs, source: Vocabulary, target: Vocabulary, share: float = 1.0, *, marked: bool = False
) -> Part:
    sources = replace(encoded(pairs.source, source), marked=marked)
    return Part(source=sources, target=encoded(pairs.target, target), share=share)


def resampled(plain: Part, dropout: float) -> Part:
    """Several copies of a part, each with its source split into pieces at random."""
    assert plain.source
    source = replace(plain.source, dropout=dropout, copies=_SAMPLED_COPIES)
    return replace(plain, source=source, target=replace(plain.target, copies=_SAMPLED_COPIES))


def learnt_vocabulary(name: str, texts: Iterable[Text], size: int) -> LearntVocabulary:
    return LearntVocabulary(label=f"{name} vocabulary", texts=tuple(texts), size=size)


def sample(texts: Iterable[Text], size: int | None = None) -> Text:
    """At most `size` lines of the texts taken together."""
    texts = tuple(texts)
    lines = sum(text.lines for text in texts)
    size = min(size or lines, lines)
    if size == lines and len(texts) == 1:
        return texts[0]
    letters = sum(text.letters for text in texts) * size // lines
    label = "+".join(text.label for text in texts)
    return Sample(label=label, texts=texts, size=size, lines=size, letters=letters)


def transliterated(text: Text, transliteration: Transliteration | None) -> Text:
    if transliteration is None:
        return text
    return Transliterated(
        label=f"{text.label} in Latin letters",
        text=text,
        transliteration=transliteration,
        lines=text.lines,
        letters=text.letters,
    )


def translation(text: Text, decoding: Decoding, *models: Network) -> Translation:
    return Translation(
        label=f"translate with {models[0].label}",
        models=models,
        text=text,
        decoding=decoding,
        lines=text.lines,
        letters=text.letters,
    )


def anchor(model: Network, strength: float, *, weighted: bool = True) -> tuple[Anchor, ...]:
    """The EWC term towards a model, or no term at strength 0."""
    fisher = Fisher(label=f"Fisher of {model.label}", model=model, valid=model.valid) if weighted else None
    return (Anchor(model, strength, fisher),) if strength else ()
