"""Rows of cells, from text or a workbook: finding the header, and what the columns are."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from .languages import matching, tag_of
from .units import NUMBERED, NotFoundError, Request, Unit, is_identifier, language_columns, listed, roles_of

HEAD_ROWS = 30
MOST_COLUMNS = 1024
Row = tuple[int, Sequence[object]]


class Layout(NamedTuple):
    labels: tuple[str, ...]
    start: int = 0
    """The table's first line. What is above it is a title."""
    headed: bool = False


def filled(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(_holds_something, row[1])))


def table_units(request: Request, rows: Iterable[Row], *, may_shift: bool) -> Iterator[Unit]:
    """`may_shift`: a separator left in a text would move the cells after it."""
    rows = filled(rows)
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        return
    for line, cells in head:
        if len(cells) > MOST_COLUMNS:
            raise request.error(line, f"more than {MOST_COLUMNS:,} columns. Keep only those with the text.")
    layout = find_header(request, head) or _headerless(request, head)
    rows = _unshifted(request, layout, head, rows) if may_shift and request.languages else chain(head, rows)
    labels, start, headed = layout
    # Rows that name their own languages all look like headers.
    may_repeat = headed and not language_columns(labels)
    heading = next((set(cells) for line, cells in head if line == start), None)
    for line, cells in rows:
        if line < start:
            yield Unit(line, labels, cells, "above the table")
        elif headed and line == start:
            continue
        elif (
            may_repeat
            and (line <= head[-1][0] or set(cells) == heading)
            and find_header(request, [(line, cells)])
        ):
            if request.pick(list(map(str, cells)), line) != request.pick(labels, start):
                raise request.error(line, f"a second header, unlike that of line {start}. Keep only one.")
            yield Unit(line, labels, cells, "repeated header")
        else:
            yield Unit(line, labels, cells)


def _unshifted(request: Request, layout: Layout, head: Sequence[Row], rest: Iterable[Row]) -> Iterator[Row]:
    labels, start, headed = layout
    last = max(at or 0 for at in request.pick(labels, start))
    body = (cells for line, cells in head if line >= start + headed)
    # Some programs close every row but the header with a separator.
    closed = all(len(cells) == len(labels) + 1 and not _holds_something(cells[-1]) for cells in body)
    for line, cells in chain(head, rest):
        if (
            line >= start
            and len(cells) > len(labels) + closed
            and any(map(_holds_something, cells[last + 1 :]))
        ):
            raise request.error(
                line,
                f"{len(cells)} cells in a table of {len(labels)} columns. "
                "If a text holds the separator, put that text in quotes.",
            )
        yield line, cells


def find_header(request: Request, head: Sequence[Row]) -> Layout | None:
    by_number = bool(request.columns) and all(isinstance(column, int) for column in request.columns)
    asked = Request(request.path, request.languages) if by_number else request
    for at, (line, cells) in enumerate(head):
        labels = _labels(cells[:MOST_COLUMNS], head[at + 1 :])
        if all(asked.candidates(labels)) and (request.languages or _is_header(labels)):
            return Layout(labels, line, headed=True)
    return None


def _labels(cells: Sequence[object], below: Sequence[Row]) -> tuple[str, ...]:
    def label(at: int, cell: str) -> str:
        if cell.lower() not in ("id", "no"):
            return cell
        values = [row[at] for _, row in below if at < len(row) and row[at]]
        return f"{cell}{NUMBERED}" if values and all(map(is_identifier, values)) else cell

    return tuple(label(at, str(cell).strip()) for at, cell in enumerate(cells))


def _is_header(labels: Sequence[str]) -> bool:
    """Most words of three letters are some language's code, so those count only beside a surer label."""
    languages = [label for label in labels if tag_of(label)]
    sure = [label for label in languages if len(label) > 3 or (len(label) == 2 and not label.istitle())]
    return bool(roles_of(labels) or (len(set(map(tag_of, languages))) > 1 and sure))


def _headerless(request: Request, head: Sequence[Row]) -> Layout:
    line, first = next((row for row in head if sum(map(_holds_something, row[1])) > 1), head[0])
    labels = _labels(first, head[1:])
    width = max([len(first), *(column for column in request.columns if isinstance(column, int))])
    if request.columns:
        if not all(isinstance(column, int) for column in request.columns):
            raise request.not_found(labels, line)
        if width > (widest := max(len(cells) for _, cells in head)):
            raise request.error(line, f"it has {widest} columns, so none is number {width}.")
        return Layout(("",) * width)
    if not request.languages:
        return Layout(("",) * max(len(cells) for _, cells in head))
    used = [at for at, cell in enumerate(first) if _holds_something(cell)]
    if len(used) < len(request.languages):
        raise request.error(line, "only one column. Give each language its own, with tabs between in a TSV.")
    names_one = any(
        matching([label], each) for each in request.languages for label in labels if label != "No"
    )
    if len(used) > len(request.languages) or names_one or _is_header(labels):
        raise NotFoundError(
            f"{request.path}, line {line}: no header names {' and '.join(request.languages)}; this row has "
            f"{listed(labels)}. Check the codes, or give `columns` the headings or, if there is no header, "
            "the numbers."
        )
    for later, cells in head:
        if later > line and any(_holds_something(cells[at]) for at in range(len(cells)) if at not in used):
            raise request.error(
                later,
                "no header, and more than two cells. Give `columns` the sides' numbers or, "
                "if a text holds the separator, put that text in quotes.",
            )
    sides = dict(zip(used, request.languages, strict=True))
    return Layout(tuple(sides.get(at, "") for at in range(width)), line)


def _holds_something(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else True
