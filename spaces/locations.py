"""Where a study's files are: on a file system, or in an S3 bucket.

A place in a bucket is a Path too, whose first part is `s3:`. Every other settled place is absolute.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, PlainSerializer, ValidationInfo

from .errors import InputError

Model = TypeVar("Model", bound=BaseModel)


def is_remote(place: Path) -> bool:
    return place.parts[:1] == ("s3:",)


def address(place: Path) -> str:
    """The place as the user would write it."""
    return "s3://" + "/".join(place.parts[1:]) if is_remote(place) else str(place)


def settled(place: str | Path, option: str) -> Path:
    """A place given outside the study file, made absolute."""
    try:
        return _settled(Path(place), Path())
    except ValueError as error:
        raise InputError(f"{option}: {error}") from None


def relocated(section: Model, move: Callable[[Path], Path]) -> Model:
    """A copy with every place in it moved, however deep it lies."""

    def visit(value: Any) -> Any:
        if isinstance(value, Path):
            return move(value)
        if isinstance(value, BaseModel):
            moved = {name: new for name, old in value if (new := visit(old)) != old}
            return value.model_copy(update=moved)
        if isinstance(value, dict):
            return {name: visit(inner) for name, inner in value.items()}
        return type(value)(map(visit, value)) if type(value) in (list, tuple) else value

    copy: Model = visit(section)
    return copy


def _settled(place: Path, folder: Path) -> Path:
    # No message quotes the address, which may hold a password.
    if is_remote(place):
        if len(place.parts) < 2 or not re.fullmatch(r"[\w.-]+", place.parts[1]) or "?" in str(place):
            raise ValueError(
                "write an S3 address as s3://bucket/path. Keys and the server go in the environment: "
                "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
            )
        return place
    if scheme := re.match(r"([A-Za-z][A-Za-z0-9+]+):/", place.as_posix()):
        raise ValueError(f"{scheme[1]}:// isn't supported. Give a path, or s3://bucket/path.")
    return (folder / place.expanduser()).absolute()


def _from_study_folder(place: Path, info: ValidationInfo) -> Path:
    return _settled(place, Path((info.context or {}).get("folder", ".")))


Location = Annotated[Path, AfterValidator(_from_study_folder), PlainSerializer(address, when_used="json")]
