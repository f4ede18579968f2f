"""Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from ..spaces.section import suggestion
from .tables import HEAD_ROWS, MOST_COLUMNS, Row, filled, find_header, table_units
from .units import Request, Spoilt, Unit, listed
from .unpacking import MB, check_growth, open_seekable, reading

_LARGEST = 1024 * MB
_EXCEL_ROWS = 1 << 20


def workbook_units(request: Request) -> Iterator[Unit]:
    with _opened(request) as sheets:
        names = _sheets(request, sheets)
        if len(names) > 1 and request.languages:
            raise request.error(
                None, f"the sheets {listed(names)} could each be the corpus. Name one with `sheet`."
            )
        for name in names:
            yield from table_units(request, _rows(request, sheets[name]), may_shift=False)


def sheets_with_tables(request: Request) -> list[str]:
    with _opened(request) as sheets:
        return _sheets(request, sheets)


@contextmanager
def _opened(request: Request) -> Iterator[dict[str, Any]]:
    path = request.path
    with open_seekable(path) as file, reading(path, "Save it again as .xlsx, with no password."):
        with zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
        check_growth(path, size)
        if size > _LARGEST:
            raise request.error(None, f"it unpacks to more than {_LARGEST // MB} MB. Save it as CSV.")
        # openpyxl warns of the styles and extensions that it wouldn't write back.
        warnings.filterwarnings("ignore", module="openpyxl")
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book:
            yield {sheet.title: sheet for sheet in book.worksheets}


def _sheets(request: Request, sheets: dict[str, Any]) -> list[str]:
    if request.sheet is not None:
        if request.sheet not in sheets:
            raise request.error(
                None, f"no sheet is called {request.sheet!r}. {suggestion(request.sheet, sheets)}"
            )
        return [request.sheet]
    heads = {
        name: head
        for name, sheet in sheets.items()
        if sheet.sheet_state == "visible" and (head := list(islice(filled(_rows(request, sheet)), HEAD_ROWS)))
    }
    headed = [name for name, head in heads.items() if find_header(request, head)]
    wide = [name for name, head in heads.items() if any(len(cells) > 1 for _, cells in head)]
    return headed or wide or list(heads)


def _rows(request: Request, sheet: Any) -> Iterator[Row]:
    # Programs record wrong sizes, and openpyxl would cut the sheet to them.
    sheet.reset_dimensions()
    for line, cells in enumerate(sheet.iter_rows(), start=1):
        if line > _EXCEL_ROWS:
            raise request.error(line, "Excel allows no more rows. Save it as CSV.")
        yield line, [_text(cell) for cell in cells[:MOST_COLUMNS]]


def _text(cell: Any) -> str | Spoilt:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type in ("d", "e"):
        return Spoilt(str(value))
    if isinstance(value, str):
        return unescape(value)
    if isinstance(value, bool):
        return str(value).upper()
    if re.fullmatch(r"0(\.0+)?%", cell.number_format):
        return f"{value:.{cell.number_format.count('0') - 1}%}"
    if re.fullmatch("00+", cell.number_format):
        return f"{value:0{len(cell.number_format)}.0f}"
    return f"{value:.15g}"
