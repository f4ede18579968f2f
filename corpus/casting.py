"""Choosing, among the corpora of a folder, the child and its parents."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from ..spaces.errors import InputError
from .discovery import Found, Role
from .languages import base_language, matching, same_language

_FEWEST_TO_SPLIT = 100


@dataclass(frozen=True)
class Part:
    """The corpora of one direction."""

    source: str
    target: str
    corpora: Sequence[Found]
    pairs: int

    def of(self, role: Role) -> list[Found]:
        return [each for each in self.corpora if each.role == role]

    def suffices(self, *held_out: Role) -> bool:
        """Whether it has these sets, or enough pairs to draw them from."""
        return self.pairs >= (1 if all(map(self.of, held_out)) else _FEWEST_TO_SPLIT)


@dataclass(frozen=True)
class Cast:
    child: Part
    parents: dict[str, Part]
    monolingual: dict[str, list[Found]]


def cast(found: Sequence[Found], source: str | None, target: str | None, note: Callable[[str], None]) -> Cast:
    @cache
    def part(first: str, second: str) -> Part:
        sizes = {}
        for each in (each for each in found if each.has(first, second)):
            try:
                sizes[each] = each.size(first, second)
            except InputError as error:
                note(f"Left out: {error}")
        pairs = sum(size for each, size in sizes.items() if each.role == "train")
        return Part(first, second, [each for each, size in sizes.items() if size], pairs)

    training = [each for each in found if each.role == "train" and len(each.languages) > 1]
    if not training:
        raise InputError(
            "Found no parallel corpus to train on. Give a folder with files such as train.az and train.en, "
            "train.az-en.tsv or memory.tmx."
        )
    if not target:
        target = _commonest([each for each in training if not source or each.has(source)] or training, source)
    if not source:
        parts = [part(language, target) for language in _partners(training, target)]
        source = (
            min(parts, key=lambda p: (not p.suffices("valid", "test"), not p.pairs, p.pairs)).source
            if parts
            else "any language"
        )
    child = part(source, target)
    if not child.pairs:
        seen = sorted({"-".join(each.languages) for each in training})
        raise InputError(
            f"Found no training pairs from {source} to {target}, among {', '.join(seen)}. "
            "Name the languages with --source and --target."
        )
    if not child.suffices("valid", "test"):
        note(f"{child.pairs} pairs may be too few to hold some out. Add pairs, or validation and test sets.")
    options = (
        {name: part(name, target) for name in _partners(training, target, source)},
        {name: part(source, name) for name in _partners(training, source, target)},
    )
    parents = max(({name: p for name, p in each.items() if p.suffices("valid")} for each in options), key=len)
    texts = [each for each in found if each.role == "train" and len(each.languages) == 1]
    monolingual = {side: own for side in (source, target) if (own := [t for t in texts if t.has(side)])}
    return Cast(child, parents, monolingual)


def _commonest(corpora: Sequence[Found], besides: str | None) -> str:
    """In a tie, English."""
    labels = [label for each in corpora for label in each.languages]
    labels = [label for label in labels if not besides or not same_language(label, besides)] or labels
    counts = Counter(map(base_language, labels))
    best = max(counts, key=lambda language: (counts[language], language == "en"))
    return _plainest([label for label in labels if base_language(label) == best])


def _partners(corpora: Sequence[Found], language: str, *besides: str) -> list[str]:
    """The languages that some corpus pairs with this one, each under one of its names."""
    groups: dict[str, list[str]] = {}
    for label in (label for each in corpora if each.has(language) for label in each.languages):
        if not any(matching([label], other) for other in (language, *besides)):
            first = next((first for first in groups if same_language(first, label)), label)
            groups.setdefault(first, []).append(label)
    return [_plainest(group) for group in groups.values()]


def _plainest(labels: Sequence[str]) -> str:
    """`en-GB` and `en-US` are both `en`."""
    return labels[0] if len(set(labels)) == 1 else base_language(labels[0])
