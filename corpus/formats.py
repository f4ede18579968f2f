"""A corpus in any format: finding its files, and reading them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..spaces.data import Table
from ..spaces.errors import InputError
from .lines import count_lines, read_lines
from .moses import Pair, files_of, find_side, find_sides, nearest_name, read_pairs, split_name
from .selection import Selected, all_text, select
from .units import Request, Unit
from .unpacking import plain_name

_ENDINGS = {
    "tsv": ".tsv .tab .txt",
    "csv": ".csv",
    "xlsx": ".xlsx .xlsm",
    "json": ".jsonl .ndjson .json",
    "parquet": ".parquet",
    "tmx": ".tmx",
    "xliff": ".xliff .xlf .sdlxliff .mqxliff .mxliff",
    "po": ".po",
}
_FORMATS = {ending: name for name, endings in _ENDINGS.items() for ending in endings.split()}
_LINES = "lines"


def format_of(path: Path) -> str | None:
    return _FORMATS.get(Path(plain_name(path)).suffix.lower())


@dataclass(frozen=True)
class Source:
    """The files of one corpus, and how to read them."""

    files: tuple[Path, ...]
    format: str
    request: Request

    @property
    def settings(self) -> tuple[object, ...]:
        """All that decides the text, besides the files' content."""
        request = self.request
        return (
            () if self.format == _LINES else (self.format, request.languages, request.columns, request.sheet)
        )

    def pairs(self) -> Iterator[Pair]:
        if self.format == _LINES:
            return read_pairs(*self.files)
        return (Pair(texts[0], texts[1], self.files[0], line, why) for line, texts, why in self.rows())

    def rows(self) -> Iterator[Selected]:
        """Pairs and monolingual lines alike."""
        if self.format != _LINES:
            return select(self.request, read_units(self.format, self.request))
        if len(self.files) == 2:
            return ((pair.line, pair[:2], "") for pair in self.pairs())
        return ((number, (line,), "") for number, line in enumerate(read_lines(self.files[0]), start=1))

    def size(self) -> int | None:
        """About how many rows it has, if that is quick to tell."""
        return count_lines(self.files[0]) if self.format in (_LINES, "tsv", "csv", "json") else None


def locate(entry: Path | Table, languages: tuple[str, ...]) -> Source:
    """A parallel corpus for two languages, or monolingual text for one."""
    table = entry if isinstance(entry, Table) else Table.model_construct(path=entry)
    path, found = table.path, format_of(table.path)
    request = Request(path, languages, table.columns, table.sheet)
    if table.columns and len(table.columns) != len(languages):
        raise InputError(f"`columns` should name one column for each of {', '.join(languages)}.")
    if table.sheet is not None and found != "xlsx":
        raise InputError(f"{path} is no workbook, so it has no `sheet`.")
    if found and path.is_file() and (table.columns or not _is_one_side(path, languages)):
        return Source((path,), found, request)
    if found and not path.is_file() and not files_of(path):
        raise InputError(f"Found no {path}. {nearest_name(path)}".strip())
    if table.columns:
        raise InputError(f"{path} is no table, so it has no `columns`.")
    return Source(_line_files(path, languages), _LINES, request)


def _is_one_side(path: Path, languages: tuple[str, ...]) -> bool:
    """A .txt file is a table of pairs, unless it is monolingual or has a partner: train.az.txt."""
    if not plain_name(path).lower().endswith(".txt"):
        return False
    try:
        return len(languages) == 1 or path in find_sides(split_name(path)[0], *languages)
    except InputError:
        return False


def _line_files(path: Path, languages: tuple[str, ...]) -> tuple[Path, ...]:
    if len(languages) == 1:
        return (path if path.is_file() else find_side(path, languages[0]),)
    if path.is_dir() and not files_of(path):
        raise InputError(f"{path} is a folder. Name a corpus in it, or let `forebear init` find them all.")
    if not path.is_file() or files_of(path):
        return find_sides(path, *languages)
    prefix = split_name(path)[0]
    if len(files_of(prefix)) > 1 and path in (sides := find_sides(prefix, *languages)):
        return sides
    raise InputError(
        f"{path} is not one of two files for {' and '.join(languages)}, and its ending is none of "
        f"{' '.join(_FORMATS)}. Rename it, or save it in one of those formats."
    )


def every_text(entry: Path | Table) -> Iterator[str]:
    """The texts of a corpus in all of its languages."""
    path = entry.path if isinstance(entry, Table) else entry
    files = (
        [path] if path.is_file() else [f for f in path.parent.glob("*") if f.name.startswith(f"{path.name}.")]
    )
    if not files:
        raise InputError(
            f"Found neither {path} nor files that start with {path.name}. {nearest_name(path)}".strip()
        )
    for file in files:
        if plain_name(file).lower().endswith(".txt") or not format_of(file):
            yield from read_lines(file)
        if found := format_of(file):
            request = Request(file, (), sheet=entry.sheet if isinstance(entry, Table) else None)
            yield from all_text(request, read_units(found, request))


def read_units(name: str, request: Request) -> Iterator[Unit]:
    """Each format's library is imported only when a file needs it."""
    match name:
        case "tsv":
            from .delimited import tsv_units as units
        case "csv":
            from .delimited import csv_units as units
        case "xlsx":
            from .workbook import workbook_units as units
        case "json":
            from .records import json_units as units
        case "parquet":
            from .records import parquet_units as units
        case "tmx":
            from .tmx import tmx_units as units
        case "xliff":
            from .xliff import xliff_units as units
        case _:
            from .po import po_units as units
    return units(request)
