"""gettext catalogues."""

import gettext
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polib

from .languages import same_language
from .lines import read_document
from .units import FUZZY, UNTRANSLATED, Request, Unit

# Three takes the ordinary plural even in languages that have a dual.
_SEVERAL = 3
_LONE_CR = re.compile(r"\r(?!\r?[ \t]*$)", re.MULTILINE)
_MOST_LINES = 10_000
_ENDLESS = re.compile(rf'^msg.*(?:\n[ \t]*".*){{{_MOST_LINES}}}', re.MULTILINE)
_UNCLOSED = re.compile(r'^[ \t]*(?:msg\S+ +)?"(?:.*[^"\s])?[^\S\n]*$', re.MULTILINE)


def po_units(request: Request) -> Iterator[Unit]:
    catalogue = _catalogue(request)
    labels = _labels(request, catalogue.metadata)
    one, several = _plural_forms(catalogue.metadata.get("Plural-Forms", ""))
    for entry in catalogue:
        forms = {int(form): text for form, text in entry.msgstr_plural.items()}
        pairs = [(entry.msgid, forms.get(one, entry.msgstr))]
        if entry.msgid_plural and several != one:
            pairs.append((entry.msgid_plural, forms.get(several, "")))
        for pair in pairs if entry.msgid else ():
            doubt = "obsolete" if entry.obsolete else FUZZY if entry.fuzzy else ""
            yield Unit(entry.linenum or 1, labels, pair, doubt if pair[1].strip() else UNTRANSLATED)


def _catalogue(request: Request) -> polib.POFile:
    text = read_document(request.path, "Split it.")
    # polib would take any last character for the quote, and needs quadratic time to join a text's lines.
    for pattern, problem in (
        (_UNCLOSED, "a quote is not closed. Close it."),
        (_ENDLESS, f"a text runs over more than {_MOST_LINES:,} lines. Split it."),
    ):
        if found := pattern.search(text):
            raise request.error(text.count("\n", 0, found.start()) + 1, problem)
    # Given text, polib ends lines at U+2028 and U+0085 too. Given a file, only at CR, which is escaped.
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "catalogue.po")
        copy.write_text(_LONE_CR.sub(r"\\r", text), encoding="utf-8")
        try:
            return polib.pofile(str(copy), encoding="utf-8")
        except OSError as error:
            line = re.search(r"\(line (\d+)\)", str(error))
            raise request.error(
                int(line[1]) if line else None, "not valid PO. `msgfmt --check` says what to mend."
            ) from None


def _labels(request: Request, metadata: dict[str, str]) -> tuple[str, str]:
    """gettext's originals are English, unless the header says otherwise."""
    original = metadata.get("X-Source-Language") or "en"
    translated = metadata.get("Language", "")
    if request.columns:
        return "msgid", "msgstr"
    if request.languages and same_language(translated, original):
        raise request.error(
            None,
            f"its header says that it translates {original} into {translated}. Correct its `Language`, or "
            "say which side is the source: `columns` is msgid, msgstr or the reverse.",
        )
    return original, translated or "msgstr"


def _plural_forms(header: str) -> tuple[int, int]:
    formula = re.search(r"plural\s*=([^;]+)", header)
    try:
        form = gettext.c2py(formula[1] if formula else "n != 1")
        return form(1), form(_SEVERAL)
    # A template's header still says EXPRESSION.
    except (ValueError, ArithmeticError):
        return 0, 1
