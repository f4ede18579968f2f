"""The base of every block of settings, and the wording of what is wrong with one."""

import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from .errors import KeyPath, SettingError


def _whole(written: object) -> object:
    """YAML reads 1e4 as a float."""
    return int(written) if isinstance(written, float) and written.is_integer() else written


Count = Annotated[int, Field(gt=0, strict=True), BeforeValidator(_whole)]
Whole = Annotated[int, Field(ge=0, strict=True), BeforeValidator(_whole)]
Fraction = Annotated[float, Field(ge=0, lt=1)]

_PAPER_NAMES = {
    "λ": "distill_weight",
    "lambda": "distill_weight",
    "τ": "temperature",
    "tau": "temperature",
    "l": "freeze_depth",
    "lr": "learning_rate",
}


def spelt_out(word: object) -> str:
    """In lower case, and with our name for a symbol of the papers."""
    return _PAPER_NAMES.get(str(word).lower(), str(word).lower())


def suggestion(word: object, known: Iterable[str]) -> str:
    """A sentence that leads from a wrong name to the right one."""
    names = list(known)
    return nearest(word, names) or f"Choose from: {', '.join(names) or '(none)'}."


def nearest(word: object, known: Iterable[str]) -> str:
    """A question that offers the closest name, or nothing if none is close."""
    by_case = {name.lower(): name for name in known}
    meant = get_close_matches(spelt_out(word), by_case, n=1)
    return f"Did you mean `{by_case[meant[0]]}`?" if meant else ""


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: object, at: KeyPath = (), context: Mapping[str, Any] | None = None) -> Self:
        try:
            return cls.model_validate(values, context=context)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            # pydantic also lists the branch of a union that it took, which is no key of the file.
            keys = (key for key in error["loc"] if key not in ("<path>", "<table>", "[key]"))
            path, problem = (*at, *keys), error["msg"].removeprefix("Value error, ")
            if error["type"] == "unknown_key":
                path = (*path, error["ctx"]["key"])
            elif error["type"] == "missing":
                problem = "this key is required."
            elif error["type"] in ("float_type", "int_type") and isinstance(error["input"], Mapping):
                meant = "".join(nearest(key, {"float", "int", "choice"} - {key}) for key in error["input"])
                problem = f"should be a number, not {error['input']!r}. {meant}".strip()
            elif error["type"] == "path_type":
                problem = f"should be a path, not {error['input']!r}. Put it in quotes if it is one."
            elif error["type"] == "literal_error":
                choices = error["ctx"]["expected"]
                meant = nearest(error["input"], re.findall("'(.*?)'", choices))
                problem = f"should be {choices}, not {error['input']!r}. {meant}".strip()
            elif error["type"] == "model_type":
                problem = f"should be a mapping of keys to values, not {error['input']!r}."
            elif error["type"] != "value_error":
                problem = f"{problem.removeprefix('Input ')}, not {error['input']!r}."
            raise SettingError(path, problem) from None

    @field_validator("*", mode="wrap")
    @classmethod
    def _refuse_truth_as_number(cls, written: object, parse: Callable[[object], object]) -> object:
        parsed = parse(written)
        if isinstance(written, bool) and isinstance(parsed, float):
            raise ValueError(f"should be a number, not {str(written).lower()}.")
        return parsed

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: object) -> object:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                context = {"key": key, "cure": suggestion(key, cls.model_fields)}
                raise PydanticCustomError("unknown_key", "unknown key. {cure}", context)
        return values
