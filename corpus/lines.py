"""Text files as lines. Only LF ends one."""

import codecs
import io
import unicodedata
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import regex

from ..spaces.errors import InputError
from .unpacking import MB, open_bytes

LONGEST_LINE = 16 * MB
LARGEST_DOCUMENT = 256 * MB
"""For the formats that are parsed whole."""
_RUN_OF_ACCENTS = regex.compile(r"(?<!\p{M})\p{M}{1000}")


def read_lines(path: Path) -> Iterator[str]:
    with open_bytes(path) as file:
        yield from decode_lines(file, str(path))


def decode_lines(file: io.BufferedReader, name: str) -> Iterator[str]:
    return map(tidy, _decoded(file, name, LONGEST_LINE))


def tidy(text: str) -> str:
    """Without outer white space (a CR too), and with accents composed."""
    # Composing takes quadratic time in a run of accents. No language has a run of a thousand.
    if len(text) > 4000 and _RUN_OF_ACCENTS.search(text):
        return text.strip()
    return unicodedata.normalize("NFC", text.strip())


def verbatim_lines(path: Path, longest: int = LONGEST_LINE) -> Iterator[str]:
    """With their white space and line ends, for a parser."""
    with open_bytes(path) as file:
        yield from _decoded(file, str(path), longest)


def read_document(path: Path, cure: str) -> str:
    text, size = io.StringIO(newline="\n"), 0
    with open_bytes(path) as file:
        for block in iter(partial(file.read, MB), b""):
            if (size := size + len(block)) > LARGEST_DOCUMENT:
                raise InputError(f"{path} holds more than {LARGEST_DOCUMENT // MB} MB. {cure}")
    text.writelines(verbatim_lines(path, LARGEST_DOCUMENT))
    return text.getvalue()


def count_lines(path: Path) -> int:
    with open_bytes(path) as file:
        return sum(block.count(b"\n") for block in iter(partial(file.read, MB), b""))


def _decoded(file: io.BufferedReader, name: str, longest: int) -> Iterator[str]:
    wide = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    raw_lines = _recoded(file, longest) if wide else iter(partial(file.readline, longest + 1), b"")
    number = 0
    try:
        for raw in raw_lines:
            if len(raw) > longest:
                raise InputError(f"{name}, line {number + 1}: longer than {longest // MB} MB. Split it.")
            line = raw.removeprefix(codecs.BOM_UTF8).decode()
            number += 1
            if "\0" in line:
                raise InputError(
                    f"{name}, line {number}: holds a NUL byte, as UTF-16 without a BOM does. "
                    "Save it as UTF-8."
                )
            if number == 1 and not line.endswith("\n") and "\r" in line.strip():
                raise InputError(f"{name}: its lines end with CR alone. Save it with LF or CRLF line ends.")
            yield line
    except UnicodeDecodeError:
        encoding = "UTF-16" if wide else "UTF-8"
        raise InputError(f"{name}, line {number + 1}: not {encoding} text. Save it again as UTF-8.") from None


def _recoded(file: io.BufferedReader, longest: int) -> Iterator[bytes]:
    """UTF-16 as UTF-8. A broken surrogate is passed on, so that it fails in its own line."""
    text = io.TextIOWrapper(file, "utf-16", "surrogatepass", newline="\n")
    return (line.encode(errors="surrogatepass") for line in iter(partial(text.readline, longest + 1), ""))
