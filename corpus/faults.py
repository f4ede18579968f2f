"""Faults that cleaning can't mend, but the corpus's owner can."""

from collections.abc import Iterator, Sequence, Sized
from itertools import groupby, islice
from typing import NamedTuple

import ftfy
import py3langid
import regex

from .alignment import ROWS_EXAMINED, look_unrelated, shifted_stretches
from .formats import Source
from .languages import base_language
from .moses import Pair
from .scripts import is_usual_for, main_script, script_of

_SMALLEST_BLOCK, _MOST_BLOCKS = 25, 400
_MINOR_SHARE, _MINOR_LINES = 0.03, 20
_FEWEST_TO_IDENTIFY, _MOST_TO_IDENTIFY = 120, 600
_LETTERS_FOR_A_SCRIPT = 4
_SHOWN = 8
# ftfy is slow, so it sees only lines where a letter may have become several characters past ASCII.
_SUSPECT = regex.compile(r"[\x80-\x9f\ufffd]|[^\x00-\x7f]{2}")
_REPAIR = ftfy.TextFixerConfig(restore_byte_a0=False, decode_inconsistent_utf8=True, explain=False)
Lines = Sequence[tuple[int, str]]


class Fault(NamedTuple):
    message: str
    minor: bool = False
    """A few odd lines, as every large corpus has."""


def find_faults(source: Source, *, held_out: bool = False) -> Iterator[Fault]:
    rows = list(islice(source.rows(), ROWS_EXAMINED))
    if len(rows) == ROWS_EXAMINED:
        yield Fault(f"{source.files[0]}: only its first {len(rows):,} rows were searched for faults.", True)
    texts = [(line, sides) for line, sides, skipped in rows if not skipped]
    languages, swaps = source.request.languages, []
    if len(languages) == 2:
        pairs = [Pair(sides[0], sides[1], source.files[0], line) for line, sides in texts]
        swaps = list(_swaps(pairs, languages))
        for problem in (*swaps, *_shifts(pairs, languages), *(_blanks(pairs) if held_out else ())):
            yield Fault(f"{source.files[0]}: {problem}")
    for side, language in enumerate(languages):
        file = source.files[min(side, len(source.files) - 1)]
        # A name or a number that both sides share is in no language.
        own = [(line, sides[side]) for line, sides in texts if len(set(sides)) == len(sides)]
        scripts = () if swaps else _wrong_scripts(own, language)
        for fault in (*scripts, *_mojibake([(line, sides[side]) for line, sides in texts])):
            yield fault._replace(message=f"{file}: the {language} text {fault.message}")


def _look_swapped(pairs: Sequence[Pair], languages: Sequence[str]) -> bool | None:
    """By their scripts, or else by a language identifier. None if neither can tell."""
    sides = ([pair.source for pair in pairs], [pair.target for pair in pairs])
    texts = [" ".join(side)[:_MOST_TO_IDENTIFY] for side in sides]
    if main_script(texts[0]) != main_script(texts[1]):
        straight, crossed = (
            sum(bool(is_usual_for(text, language)) for text, language in zip(texts, order, strict=True))
            for order in (languages, languages[::-1])
        )
        if straight != crossed:
            return crossed > straight
    if min(map(len, texts)) < _FEWEST_TO_IDENTIFY:
        return None
    found = [base_language(py3langid.classify(text)[0]) for text in texts]
    straight, crossed = (
        any(each == base_language(language) for each, language in zip(found, order, strict=True))
        for order in (languages, languages[::-1])
    )
    return None if straight == crossed else crossed


def _swaps(pairs: Sequence[Pair], languages: Sequence[str]) -> Iterator[str]:
    size = max(_SMALLEST_BLOCK, len(pairs) // _MOST_BLOCKS)
    blocks = (pairs[start : start + size] for start in range(0, len(pairs), size))
    judged = [
        (verdict, block) for block in blocks if (verdict := _look_swapped(block, languages)) is not None
    ]
    sides = f"the {languages[0]} side looks like {languages[1]}, or the reverse"
    if judged and all(verdict for verdict, _ in judged):
        yield f"its sides look swapped: {sides}. Exchange the files' names, or set `columns`."
        return
    runs = [[block for _, block in run] for verdict, run in groupby(judged, lambda each: each[0]) if verdict]
    # One block of names or borrowed words can mislead the identifier.
    if spans := [f"{run[0][0].line}-{run[-1][-1].line}" for run in runs if len(run) > 1]:
        yield f"its sides look swapped in about lines {_some(spans)}: {sides}. Exchange them there."


def _shifts(pairs: Sequence[Pair], languages: Sequence[str]) -> Iterator[str]:
    sides = [pair[:2] for pair in pairs]
    stretches = list(shifted_stretches(sides))
    for first, last, offset in stretches[:_SHOWN]:
        middle = (first + last) // 2
        yield (
            f"about lines {pairs[first].line}-{pairs[last].line} look shifted: {languages[0]} line "
            f"{pairs[middle].line} seems to go with {languages[1]} line {pairs[middle + offset].line}. "
            "Align them again, or remove them."
        )
    if rest := stretches[_SHOWN:]:
        yield f"{len(rest)} more stretches look shifted, up to line {pairs[rest[-1].last].line}."
    if not stretches and look_unrelated(sides):
        yield "its sides' lengths are unrelated, as if one were shifted far or sorted alone. Compare them."


def _blanks(pairs: Sequence[Pair]) -> Iterator[str]:
    if blank := [pair.line for pair in pairs if not (pair.source and pair.target)]:
        yield f"a side is empty in {_lines(blank)}. Held-out lines are all scored: fill or remove them."


def _wrong_scripts(lines: Lines, language: str) -> Iterator[Fault]:
    sample = " ".join(text[:200] for _, text in lines[:: len(lines) // 1000 + 1])
    usual = main_script(sample)
    if is_usual_for(sample, language) is False:
        yield Fault(f"is in {usual} script, which is unusual for it. Check that it is {language}.")
    seen = {character for character in set(sample) if script_of(character) == usual}
    odd = [
        line
        for line, text in lines
        if seen.isdisjoint(text)
        and usual not in (scripts := [script for script in map(script_of, text) if script])
        and len(scripts) >= _LETTERS_FOR_A_SCRIPT
    ]
    if odd:
        problem = f"is in another script than its usual {usual} in {_lines(odd)}."
        yield Fault(problem, _are_few(odd, lines))


def _mojibake(lines: Lines) -> Iterator[Fault]:
    garbled = {
        line: text
        for line, text in lines
        if _SUSPECT.search(text) and ("\ufffd" in text or ftfy.fix_encoding(text, _REPAIR) != text)
    }
    if garbled:
        word = _garbled_word(next(iter(garbled.values())))
        problem = f"has mojibake, such as {word!r}, in {_lines(list(garbled))}. Restore or retype it."
        yield Fault(problem, _are_few(garbled, lines))


def _are_few(odd: Sized, lines: Lines) -> bool:
    return len(odd) < min(_MINOR_SHARE * len(lines), _MINOR_LINES)


def _garbled_word(text: str) -> str:
    mended = set(ftfy.fix_encoding(text, _REPAIR).split(" "))
    return next(word for word in (*text.split(" "), text) if word not in mended or "\ufffd" in word)[:40]


def _lines(numbers: Sequence[int]) -> str:
    return f"line {numbers[0]}" if len(numbers) == 1 else f"{len(numbers):,} lines ({_some(numbers)})"


def _some(items: Sequence[object]) -> str:
    return ", ".join(map(str, items[:_SHOWN])) + ", ..." * (len(items) > _SHOWN)
