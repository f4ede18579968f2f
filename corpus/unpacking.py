"""The bytes of a plain or compressed file."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from ..spaces.errors import InputError

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
MB = 1 << 20
# Real corpora grow 3 to 30 times.
_MOST_GROWTH = 500
_ALWAYS_ALLOWED = 32 * MB
_VETTED_BELOW = 16 * MB


def plain_name(path: Path) -> str:
    """The file's name without its compression."""
    return path.stem if path.suffix.lower() in COMPRESSIONS else path.name


def check_growth(path: Path, unpacked: int) -> None:
    if unpacked > _ALWAYS_ALLOWED and path.is_file() and unpacked > _MOST_GROWTH * path.stat().st_size:
        raise InputError(
            f"{path} unpacks to more than {_MOST_GROWTH} times its size, which no real corpus does. "
            "If it is sound, save it as uncompressed text."
        )


@contextmanager
def reading(path: Path, advice: str = "") -> Iterator[None]:
    """Each decompressor and parser has exceptions of its own for a damaged file."""
    try:
        yield
    except (InputError, ImportError):
        raise
    except Exception as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split()).rstrip(".")
        raise InputError(f"Can't read {path}: {cause}. {advice}".strip()) from None


class _Unpacked(io.RawIOBase):
    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self._path, self._file, self._size = path, file, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with reading(self._path):
            block = self._file.read(len(buffer))
        buffer[: len(block)] = block
        self._size += len(block)
        check_growth(self._path, self._size)
        return len(block)


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    if plain_name(path) != path.name and path.is_file() and (status := path.stat()).st_size < _VETTED_BELOW:
        _vet(path, status.st_size, status.st_ctime_ns)
    with _opened(path) as file:
        yield file


@lru_cache(maxsize=256)
def _vet(path: Path, *_version: int) -> None:
    """Unpacking alone is far faster than parsing, so this refuses a bomb at once."""
    with _opened(path) as file:
        while file.read(MB):
            pass


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedReader]:
    with reading(path):
        file = xopen(path, "rb", threads=0)
    with file:
        yield io.BufferedReader(_Unpacked(path, file), 1 << 16)


@contextmanager
def open_seekable(path: Path) -> Iterator[IO[bytes]]:
    """For formats whose index is at their end."""
    if plain_name(path) == path.name:
        with reading(path):
            file = path.open("rb")
        with file:
            yield file
    else:
        with open_bytes(path) as packed, tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(packed, copy)
            yield copy
