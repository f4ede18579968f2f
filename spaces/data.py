"""The study file's keys that name and clean corpora."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from .locations import Location
from .section import Count, Section


def _listed(written: object) -> object:
    return written if isinstance(written, list | tuple) else [written]


def _named_sets(written: object) -> object:
    return written if isinstance(written, Mapping) else {"test": written}


def _language(code: str) -> str:
    if not re.fullmatch(r"\w[\w@-]*", code):
        raise ValueError(f"{code!r} is no language code: use letters, digits, `-` and `_`.")
    return code


Files = Annotated[tuple[Location, ...], BeforeValidator(_listed)]
Language = Annotated[str, AfterValidator(_language)]


class ChildData(Section):
    train: Files
    valid: Files = ()
    test: Annotated[dict[str, Files], BeforeValidator(_named_sets)] = Field(default_factory=dict)


class Cleaning(Section):
    max_bytes: Count = 1500
    max_ratio: Annotated[float, Field(gt=1)] = 3.0
