"""What every format is read into: texts under labels, of which a request picks its sides."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..spaces.errors import InputError
from .languages import SOURCE_WORDS, TARGET_WORDS, key_words, matching, tag_of, words_of

UNTRANSLATED, FUZZY = "untranslated", "fuzzy"
NUMBERED = " of the row"
"""Added to `id` and `No` where they label numbers, and not Indonesian and Norwegian."""
_LABELS_SHOWN = 30
_OTHER_SIDE = {"translation", "target", "original", "msgstr"}


class Unit(NamedTuple):
    line: int
    labels: tuple[str, ...]
    texts: Sequence[object]
    """Values other than strings are an error only in the columns that are picked."""
    skipped: str = ""


class Spoilt(NamedTuple):
    """A cell whose text a spreadsheet has replaced."""

    shown: str


@dataclass(frozen=True)
class Request:
    """Two languages for pairs, one for monolingual text, none for all the text there is."""

    path: Path
    languages: tuple[str, ...]
    columns: tuple[str | int, ...] = ()
    sheet: str | None = None

    def candidates(self, labels: Sequence[str]) -> list[list[int]]:
        """For each side, the places whose label fits it."""
        if self.columns:
            return [_named(labels, column) for column in self.columns]
        found = [matching(labels, language) for language in self.languages]
        if len(found) != 2 or all(found):
            return found
        if not any(found):
            return [_in_role(labels, words) for words in (SOURCE_WORDS, TARGET_WORDS)]
        # Beside `English` alone, `Translation` is the other language. `Source` may say where a row is from.
        alone = sum(tag_of(label) is not None for label in labels) == 1
        return [places or (_in_role(labels, _OTHER_SIDE) if alone else []) for places in found]

    def pick(self, labels: Sequence[str], line: int) -> list[int | None]:
        """Each side's place, or None where it is missing."""
        found = self.candidates(labels)
        if not all(found):
            return [places[0] if places else None for places in found]
        for language, places in zip(self.languages, found, strict=True):
            if len(places) > 1:
                raise self.error(
                    line,
                    f"{listed([labels[at] for at in places])} could each be the {language} side. "
                    "Name the right ones with `columns`.",
                )
        picked = [places[0] for places in found]
        if len(set(picked)) < len(picked):
            raise self.error(line, f"{labels[picked[0]]!r} fits both sides. Name the two with `columns`.")
        return [*picked]

    def error(self, line: int | None, problem: str) -> InputError:
        return InputError(f"{self.path}{f', line {line}' if line else ''}: {problem}")

    def not_found(self, labels: Sequence[str], line: int | None = None) -> "NotFoundError":
        wanted = " and ".join(map(str, self.columns or self.languages))
        problem = f"found no {wanted} among {listed(labels)}. Check the codes, or name the `columns`."
        return NotFoundError(str(self.error(line, problem)))


class NotFoundError(InputError):
    """The file is sound, but nothing in it is labelled with the languages asked for."""


def listed(labels: Sequence[str]) -> str:
    shown = [repr(label[:40]) for label in labels if label]
    return ", ".join(shown[:_LABELS_SHOWN]) + ", ..." * (len(shown) > _LABELS_SHOWN) or "no labels"


def is_identifier(value: object) -> bool:
    text = str(value).strip()
    return " " not in text and any(map(str.isdigit, text))


def language_columns(labels: Sequence[str]) -> tuple[int, int] | None:
    """The places of `sourceLang` and `targetLang`, where each row names its own languages."""
    named = [
        words[0] if len(words) > 1 and words[1] in ("lang", "language", "locale") else ""
        for words in map(words_of, labels)
    ]
    sources, targets = (
        [at for at, word in enumerate(named) if word in role] for role in (SOURCE_WORDS, TARGET_WORDS)
    )
    return (sources[0], targets[0]) if sources and targets else None


def roles_of(labels: Sequence[str]) -> tuple[int, int] | None:
    sources, targets = (_in_role(labels, words) for words in (SOURCE_WORDS, TARGET_WORDS))
    return (sources[0], targets[0]) if len(sources) == len(targets) == 1 else None


def _in_role(labels: Sequence[str], role: set[str]) -> list[int]:
    languages = language_columns(labels) or ()
    return [
        at
        for at, words in enumerate(map(key_words, labels))
        if len(words) == 1 and words[0] in role and at not in languages
    ]


def _named(labels: Sequence[str], column: str | int) -> list[int]:
    if isinstance(column, int):
        return [column - 1] if column <= len(labels) else []
    exact = [at for at, label in enumerate(labels) if label.strip() == column]
    return exact or [at for at, label in enumerate(labels) if words_of(label) == words_of(column)]
