"""Text files as lines."""

import codecs
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from xopen import xopen

from ..spaces.errors import InputError


def decode_lines(raw_lines: Iterable[bytes], name: str) -> Iterator[str]:
    """Decode UTF-8, without the BOM and outer white space (a CR too), and compose accents."""
    for number, raw in enumerate(raw_lines, start=1):
        try:
            line = raw.removeprefix(codecs.BOM_UTF8).decode()
        except UnicodeDecodeError:
            raise InputError(f"{name}, line {number}: not UTF-8 text. Save it again as UTF-8.") from None
        if "\0" in line:
            raise InputError(f"{name}, line {number}: holds a NUL byte, as UTF-16 does. Save it as UTF-8.")
        if number == 1 and not line.endswith("\n") and "\r" in line.strip():
            raise InputError(f"{name}: its lines end with CR alone. Save it with LF or CRLF line ends.")
        yield unicodedata.normalize("NFC", line.strip())


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a plain or compressed file. Only LF ends one."""
    return decode_lines(_raw_lines(path), str(path))


def count_lines(path: Path) -> int:
    return sum(1 for _ in _raw_lines(path))


def _raw_lines(path: Path) -> Iterator[bytes]:
    try:
        with xopen(path, "rb", threads=0) as file:
            yield from file
    # Each decompressor has an exception of its own.
    except Exception as error:
        raise InputError(f"Can't read {path}: {getattr(error, 'strerror', None) or error}.") from None
