"""XLIFF 1.2 and 2, with the segments and statuses of Trados and memoQ."""

from collections.abc import Iterator

from .markup import Element, attribute, elements, name_of, text_of
from .units import FUZZY, UNTRANSLATED, Request, Unit

_NOT_STARTED = {"new", "needs-translation", "NotStarted", "Unspecified"}
_UNCONFIRMED = {
    *("initial", "needs-adaptation", "needs-l10n"),
    *("needs-review-translation", "needs-review-adaptation", "needs-review-l10n"),
    *("Draft", "RejectedTranslation", "RejectedSignOff"),
    *("PreTranslated", "PartiallyEdited", "AssembledFromFragments", "MachineTranslated"),
}
_SUGGESTED = {"fuzzy-match", "mt-suggestion", "tm-suggestion"}


def xliff_units(request: Request) -> Iterator[Unit]:
    for unit in elements(request, "trans-unit", "unit"):
        inherited = {key: value for each in (*unit.iterancestors(),)[::-1] for key, value in each.items()}
        languages = (
            inherited.get("source-language") or inherited.get("srcLang"),
            inherited.get("target-language") or inherited.get("trgLang"),
        )
        locked = unit.get("translate", inherited.get("translate")) == "no"
        for source, target, status in _segments(unit) if name_of(unit) == "unit" else _old_segments(unit):
            texts = ["" if side is None else text_of(request, side) for side in (source, target)]
            labels = (languages[0] or "source", languages[1] or _language(target) or "target")
            if locked or not texts[1].strip() or status in _NOT_STARTED:
                yield Unit(unit.sourceline, labels, texts, UNTRANSLATED)
            else:
                yield Unit(unit.sourceline, labels, texts, FUZZY if status in _UNCONFIRMED else "")


def _language(target: Element | None) -> str:
    whole = None if target is None else next(target.iterancestors("{*}target"), target)
    return "" if whole is None else attribute(whole, "lang")


def _segments(unit: Element) -> Iterator[tuple[Element, Element | None, str]]:
    for segment in unit.iterchildren("{*}segment"):
        yield segment.find("{*}source"), segment.find("{*}target"), segment.get("state", "")


def _old_segments(unit: Element) -> Iterator[tuple[Element, Element | None, str]]:
    """XLIFF 1.2 marks the sentences of a paragraph in `seg-source`, and matches them by `mid`."""
    target = unit.find("{*}target")
    status = _status(unit, target)
    sources, targets = _marked(unit.find("{*}seg-source")), _marked(target)
    if not sources or not targets:
        yield unit.find("{*}source"), target, status
        return
    trados = {each.get("id"): each.get("conf", "Unspecified") for each in unit.iterfind("{*}seg-defs/{*}seg")}
    for mid, source in sources.items():
        # A segment that was split is "3_x0020_a" in the text, and "3 a" in its definition.
        yield source, targets.get(mid), trados.get(mid.replace("_x0020_", " "), status)


def _marked(side: Element | None) -> dict[str, Element]:
    marks = () if side is None else side.iter("{*}mrk")
    return {mark.get("mid", ""): mark for mark in marks if mark.get("mtype") == "seg"}


def _status(unit: Element, target: Element | None) -> str:
    if target is None or unit.get("approved") == "yes":
        return ""
    suggested = "initial" if target.get("state-qualifier") in _SUGGESTED else ""
    return attribute(unit, "status") or target.get("state") or suggested
