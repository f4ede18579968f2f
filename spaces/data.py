"""The study file's keys that name and clean corpora."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag

from .locations import Location
from .section import Count, Section


def _listed(written: object) -> object:
    return written if isinstance(written, list | tuple) else [written]


def _named_sets(written: object) -> object:
    return written if isinstance(written, Mapping) and "path" not in written else {"test": written}


def _language(code: str) -> str:
    if not re.fullmatch(r"\w[\w@-]*", code):
        raise ValueError(f"{code!r} is no language code: use letters, digits, `-` and `_`.")
    return code


def _column(written: object) -> object:
    if not (isinstance(written, str) and written.strip()) and not (type(written) is int and written > 0):
        raise ValueError(f"{written!r} is no column: give its heading, or its number from 1.")
    return written


class Table(Section):
    """A corpus file whose columns or sheet must be named."""

    path: Location
    columns: Annotated[
        tuple[Annotated[str | int, BeforeValidator(_column)], ...], BeforeValidator(_listed)
    ] = ()
    sheet: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None


def _form(written: object) -> str:
    return "<table>" if isinstance(written, Mapping | Table) else "<path>"


Entry = Annotated[Annotated[Location, Tag("<path>")] | Annotated[Table, Tag("<table>")], Discriminator(_form)]
Files = Annotated[tuple[Entry, ...], BeforeValidator(_listed)]
Language = Annotated[str, AfterValidator(_language)]


class ChildData(Section):
    train: Annotated[Files, Field(min_length=1)]
    valid: Files = ()
    test: Annotated[dict[str, Files], BeforeValidator(_named_sets)] = Field(default_factory=dict)


class Cleaning(Section):
    max_bytes: Count = 1500
    max_ratio: Annotated[float, Field(gt=1)] = 3.0
