"""Unified transliteration: any script to Latin letters, so that related words share subwords."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import regex

_REPEAT = regex.compile(r"(\p{L})\1+", flags=regex.IGNORECASE)


@dataclass(frozen=True)
class Transliteration:
    language: str
    collapse_repeats: bool = False
    """Also collapse letters that the original doubles, which merges words such as tuli and tuuli."""

    def __call__(self, line: str) -> str:
        latin = re.sub(r"\S+", lambda word: _romanise(word[0], self.language), line)
        return (_REPEAT.sub(r"\1", latin) if self.collapse_repeats else latin).strip()


@lru_cache(maxsize=1 << 20)
def _romanise(word: str, language: str) -> str:
    if word.isascii():
        return word
    latin = " ".join(_uroman().romanize_string(word, lcode=_three_letters(language)).split())
    # Where the original doubles no letter, every repeat is the mapping's doing.
    return latin if _REPEAT.search(word) else _REPEAT.sub(r"\1", latin)


@cache
def _uroman() -> Any:
    import uroman

    return uroman.Uroman()


@cache
def _three_letters(language: str) -> str | None:
    """The code that selects uroman's rules for a language. Other names get its rules for the script."""
    import langcodes

    try:
        return langcodes.Language.get(language).to_alpha3()
    except (LookupError, ValueError):
        return None
