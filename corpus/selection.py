"""From a file's units to the texts of the sides that were asked for."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from .lines import tidy
from .units import UNTRANSLATED, Request, Spoilt, Unit, language_columns, roles_of

Selected = tuple[int, tuple[str, ...], str]
"""A line number, a text for each side, and why they are skipped, if they are."""
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_MOST_LABELS = 100


def select(request: Request, units: Iterable[Unit]) -> Iterator[Selected]:
    """Raises NotFoundError at the end if no unit had the sides."""
    seen: dict[str, None] = {}

    @lru_cache(maxsize=4096)
    def places_of(labels: tuple[str, ...]) -> list[int | None]:
        seen.update(dict.fromkeys(labels if len(seen) < _MOST_LABELS else ()))
        return request.pick(labels, line)

    found = False
    for unit in units:
        line, labels, values, skipped = unit if request.columns else with_own_languages(unit)
        places = places_of(labels)
        sides = [values[at] if at is not None and at < len(values) else "" for at in places]
        if None in places:
            skipped = skipped or UNTRANSLATED
        else:
            found = True
        if Spoilt in map(type, sides):
            skipped = skipped or "date or error cell"
        yield line, tuple([_text(request, line, side) for side in sides]), skipped
    if seen and not found:
        raise request.not_found(list(seen))


def all_text(request: Request, units: Iterable[Unit]) -> Iterator[str]:
    return (_text(request, u.line, value) for u in units for value in u.texts if isinstance(value, str))


def with_own_languages(unit: Unit) -> Unit:
    """Where a row has `sourceLang` and `targetLang`, those label its texts."""
    places = _self_describing(unit.labels)
    if places is None or unit.skipped:
        return unit
    source_language, target_language, *texts = (
        unit.texts[at] if at < len(unit.texts) else "" for at in places
    )
    return Unit(unit.line, (str(source_language or "source"), str(target_language or "target")), texts)


@lru_cache(maxsize=1024)
def _self_describing(labels: tuple[str, ...]) -> Sequence[int] | None:
    languages, texts = language_columns(labels), roles_of(labels)
    return (*languages, *texts) if languages and texts else None


def _text(request: Request, line: int, value: object) -> str:
    """As a line of a Moses file would be read. A line break becomes a space."""
    if not isinstance(value, str):
        value = _as_string(request, line, value)
    if _NOT_TEXT.search(value):
        raise request.error(line, "a text holds a NUL or half of a surrogate pair. Remove it.")
    if "\n" in value:
        value = " ".join(filter(None, map(str.strip, value.split("\n"))))
    return tidy(value)


def _as_string(request: Request, line: int, value: object) -> str:
    if isinstance(value, Spoilt):
        return value.shown
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if value is None or value != value:
        return ""
    if isinstance(value, int | float):
        return str(value)
    raise request.error(line, f"a {type(value).__name__} stands where a text should. Write one text a side.")
