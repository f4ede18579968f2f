"""Moses corpora: two files, one a language, whose lines match one for one."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from ..spaces.errors import InputError
from .lines import read_lines

_COMPRESSIONS = ("", ".gz", ".bz2", ".xz", ".zst")


class Pair(NamedTuple):
    source: str
    target: str
    file: Path
    line: int


def find_sides(prefix: Path, source: str, target: str) -> tuple[Path, Path]:
    return find_side(prefix, source), find_side(prefix, target)


def find_side(prefix: Path, language: str) -> Path:
    candidates = (Path(f"{prefix}.{language}{ending}") for ending in _COMPRESSIONS)
    found = [path for path in candidates if path.is_file()]
    if not found:
        raise InputError(
            f"Found no {prefix}.{language}, plain or compressed. "
            "Name a corpus by the prefix of its two files: `train` for train.az and train.en."
        )
    if len(found) > 1:
        raise InputError(f"Both {found[0]} and {found[1]} could be the {language} side. Remove one.")
    return found[0]


def read_pairs(source_file: Path, target_file: Path) -> Iterator[Pair]:
    sources = targets = 0
    for source, target in zip_longest(read_lines(source_file), read_lines(target_file)):
        sources += source is not None
        targets += target is not None
        if source is not None and target is not None:
            yield Pair(source, target, source_file, sources)
    if sources != targets:
        raise InputError(
            f"{source_file} has {sources} lines, but {target_file} has {targets}. "
            "Line n of one must translate line n of the other."
        )
