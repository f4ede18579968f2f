"""CSV and TSV files."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from ..spaces.errors import InputError
from .lines import LONGEST_LINE, verbatim_lines
from .tables import HEAD_ROWS, MOST_COLUMNS, Row, filled, find_header, table_units
from .units import Request, Unit

_SEPARATORS = ",;\t|"
_MOST_LINES_IN_A_CELL = 50
_QUOTES_JUDGED = 500
# The csv module ends a row at a lone CR. No line holds a NUL, so that can stand in for it.
_CR = "\0"


def csv_units(request: Request) -> Iterator[Unit]:
    return _units(request, _SEPARATORS)


def tsv_units(request: Request) -> Iterator[Unit]:
    return _units(request, "\t" + _SEPARATORS.replace("\t", ""))


def _units(request: Request, separators: str) -> Iterator[Unit]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    separator = _declared_separator(request) or _separator(request, separators)
    return table_units(request, _rows(request, separator), may_shift=True)


def _declared_separator(request: Request) -> str | None:
    """Excel's `sep=;`."""
    declared = re.fullmatch(r"sep=(.)\s*", next(verbatim_lines(request.path), ""))
    return declared[1] if declared else None


def _lines(request: Request) -> Iterator[str]:
    for number, line in enumerate(verbatim_lines(request.path)):
        text = line.rstrip("\r\n ").replace("\r", _CR)
        yield "\n" if not number and re.fullmatch("sep=.", text) else f"{text}\n"


def _separator(request: Request, separators: str) -> str:
    """The one that reveals a header, or else the one that gives the most rows of one width."""
    regular: dict[str, int] = {}
    for separator in separators:
        head: list[Row] = []
        with suppress(InputError):
            head += islice(filled(_csv_rows(request, separator, strict=False)), HEAD_ROWS)
        if find_header(request, head):
            return separator
        widths = Counter(len(cells) for _, cells in head if len(cells) > 1)
        most = max(widths.values(), default=0)
        # In only a few rows, it is punctuation.
        regular[separator] = most if 3 * most > len(head) else 0
    # Commas are in most sentences, and tabs in none.
    if separators[0] == "\t" or 2 * regular["\t"] > max(regular.values()):
        return "\t"
    best, second = sorted(regular, key=lambda separator: -regular[separator])[:2]
    if regular[best] == regular[second] > 0:
        raise request.error(
            None,
            f"both {best!r} and {second!r} could be its separator. Add a header that names the languages.",
        )
    return best


def _rows(request: Request, separator: str) -> Iterator[Row]:
    if separator != "\t":
        return _csv_rows(request, separator, strict=True)
    if _is_quoted(request):
        return ((line, cells or _split(text)) for line, text, cells in _tsv_records(request))
    return ((line, _split(text)) for line, text in enumerate(_lines(request), start=1))


def _csv_rows(request: Request, separator: str, *, strict: bool) -> Iterator[Row]:
    reader = csv.reader(_lines(request), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.replace(_CR, "\r") for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise request.error(
            line, f"a quote is not closed properly ({error}). Inside quotes, write a quote twice."
        ) from None


def _split(text: str) -> list[str]:
    return text[:-1].replace(_CR, "\r").split("\t")


def _is_quoted(request: Request) -> bool:
    """Whether a TSV's quotes are a spreadsheet's, or part of the text. Both kinds are common."""
    escaped = stray = 0
    wrapped: list[str] = []
    plain_lines = plain_commas = False
    for _, text, cells in _tsv_records(request):
        if '"' not in text:
            plain_lines, plain_commas = plain_lines or bool(text.strip()), plain_commas or "," in text
        elif cells is None:
            stray += 1
        elif any(mark in cell for cell in cells for mark in '"\t\r\n'):
            escaped += 1
        else:
            wrapped.append(text)
        if escaped + stray + len(wrapped) == _QUOTES_JUDGED:
            break
    if escaped or stray or not wrapped:
        return escaped > stray
    # Some programs quote every text, and Excel quotes those with commas.
    return not plain_lines or (not plain_commas and all("," in text for text in wrapped))


def _tsv_records(request: Request) -> Iterator[tuple[int, str, list[str] | None]]:
    """Each record's line, its first line's text, and its cells if it has well-formed quotes."""
    lines = _lines(request)
    ahead = deque(islice(lines, _MOST_LINES_IN_A_CELL))
    width = max((text.count("\t") + 1 for text in ahead if '"' not in text and "\t" in text), default=2)
    line = 1
    while ahead:
        cells, used = _quoted_record(ahead, width) if '"' in ahead[0] else (None, 1)
        yield line, ahead[0], cells
        line += used
        for _ in range(used):
            ahead.popleft()
        ahead.extend(islice(lines, used))


def _quoted_record(lines: Iterable[str], width: int) -> tuple[list[str] | None, int]:
    reader = csv.reader(lines, delimiter="\t", skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        return None, 1
    text = "".join(islice(lines, reader.line_num))
    bare = any(
        '"' in cell and '"{}"'.format(cell.replace('"', '""')) not in text for cell in cells[:MOST_COLUMNS]
    )
    # Two stray quotes in different rows look like one cell, but it holds tabs or makes the row too wide.
    swallows = reader.line_num > 1 and (len(cells) > width or any("\t" in cell for cell in cells))
    return (None, 1) if bare or swallows else ([cell.replace(_CR, "\r") for cell in cells], reader.line_num)
