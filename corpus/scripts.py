"""Which writing system a text is in."""

import unicodedata
from collections import Counter
from functools import cache

import regex

from .languages import tag_of, usual_script

# These are written together, so they count as one.
_EAST_ASIAN = {"CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HANGUL"}
_EAST_ASIAN_CODES = {"Hans", "Hant", "Hani", "Jpan", "Kore", "Hang"}
_LETTER = regex.compile(r"[\p{L}--\p{Script=Common}]", regex.VERSION1)


@cache
def script_of(character: str) -> str | None:
    """A letter's Unicode name starts with its script."""
    if not _LETTER.match(character):
        return None
    plain = unicodedata.normalize("NFKD", character)[0]
    first = regex.split("[ -]", unicodedata.name(plain, "CJK"))[0]
    return "East Asian" if first in _EAST_ASIAN else first.title()


def main_script(text: str) -> str | None:
    counts: Counter[str] = Counter()
    for character, count in Counter(text).items():
        if script := script_of(character):
            counts[script] += count
    return max(counts, key=counts.__getitem__, default=None)


def is_usual_for(text: str, language: str) -> bool | None:
    """Whether most letters are of the language's script. None if that script isn't known."""
    tag = tag_of(language)
    code = usual_script(tag) if tag else None
    letters = _LETTER.findall(text)
    if not code or not letters:
        return None
    if code in _EAST_ASIAN_CODES:
        return main_script(text) == "East Asian"
    try:
        return 2 * len(regex.findall(rf"\p{{Script={code}}}", "".join(letters))) > len(letters)
    except regex.error:
        return None
