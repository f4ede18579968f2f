"""Objects in S3. The keys and the server come from the environment, as for AWS's own tools."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..spaces.errors import InputError
from ..spaces.locations import address

_CURES = {
    "NoSuchBucket": "Create the bucket, or correct its name.",
    **dict.fromkeys(
        ("NoCredentialsError", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "403"),
        "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to keys that may use it.",
    ),
}


class Entry(NamedTuple):
    size: int
    etag: str


def listing(folder: Path, starting: str = "") -> dict[str, Entry]:
    """Every object below the folder whose name there starts so."""
    with _client(folder) as (s3, name):
        found = s3.find(name, prefix=starting, detail=True)
    return {
        each.removeprefix(f"{name}/"): Entry(info["size"], info["ETag"])
        for each, info in found.items()
        if each.startswith(f"{name}/") and not each.endswith("/")
    }


def read(place: Path) -> bytes:
    with _client(place) as (s3, name):
        return bytes(s3.cat_file(name))


def write(place: Path, content: bytes, *, replace: bool = True) -> None:
    """Without `replace`, the server raises FileExistsError for all but the first of several writers."""
    with _client(place) as (s3, name):
        s3.pipe_file(name, content, mode="overwrite" if replace else "create")


def download(place: Path, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with _client(place) as (s3, name):
        s3.get_file(name, str(file))


def download_all(folder: Path, names: list[str], into: Path) -> None:
    for name in names:
        # S3 allows `..` in a name.
        if not (into / name).resolve().is_relative_to(into.resolve()):
            raise InputError(f"{address(folder)} has an object whose name leads out of it. Remove {name}.")
        download(folder / name, into / name)


def upload(file: Path, place: Path) -> None:
    with _client(place) as (s3, name):
        s3.put_file(str(file), name)


def remove(place: Path) -> None:
    with _client(place) as (s3, name):
        s3.rm_file(name)


@contextmanager
def _client(place: Path) -> Iterator[tuple[Any, str]]:
    """An error gives only its code: the server's and the library's messages may quote keys."""
    from s3fs import S3FileSystem

    try:
        yield S3FileSystem(use_listings_cache=False), "/".join(place.parts[1:])
    except Exception as error:
        response = getattr(error.__cause__ or error, "response", None)
        if response is None and isinstance(error, OSError):
            raise
        code = response["Error"]["Code"] if isinstance(response, dict) else type(error).__name__
        problem = f"Can't use {address(place)} ({code})."
        if code in _CURES:
            raise InputError(f"{problem} {_CURES[code]}") from None
        if code in ("PreconditionFailed", "ConditionalRequestConflict"):
            raise FileExistsError(problem) from None
        if isinstance(error, FileNotFoundError):
            raise FileNotFoundError(problem) from None
        raise OSError(f"{problem} Check the server that AWS_ENDPOINT_URL names, and run again.") from None
