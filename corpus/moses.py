"""Moses corpora: two files, one a language, whose lines match one for one."""

from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from ..spaces.errors import InputError
from ..spaces.section import nearest
from .languages import matching
from .lines import read_lines
from .unpacking import COMPRESSIONS, plain_name


class Pair(NamedTuple):
    source: str
    target: str
    file: Path
    line: int
    skipped: str = ""
    """Why the file itself says that this is no translation: it is `fuzzy`, say."""


def split_name(path: Path) -> tuple[Path, str]:
    """`train.az.gz` and `train.az.txt` are the prefix `train` and the label `az`."""
    prefix, _, label = plain_name(path).removesuffix(".txt").rpartition(".")
    return (path.with_name(prefix), label) if prefix else (path, "")


def files_of(prefix: Path) -> list[Path]:
    beside = sorted(prefix.parent.glob("*"))
    return [path for path in beside if split_name(path)[0] == prefix != path and path.is_file()]


def find_sides(prefix: Path, source: str, target: str) -> tuple[Path, Path]:
    sides = find_side(prefix, source), find_side(prefix, target)
    if sides[0] == sides[1]:
        raise InputError(f"{sides[0]} fits both {source} and {target}. Name the files by those codes.")
    return sides


def find_side(prefix: Path, language: str) -> Path:
    candidates = (Path(f"{prefix}.{language}{ending}") for ending in ("", *COMPRESSIONS))
    found = [path for path in candidates if path.is_file()]
    if not found and (files := files_of(prefix)):
        found = [files[at] for at in matching([split_name(path)[1] for path in files], language)]
    if not found:
        raise InputError(f"Found no {prefix}.{language}, plain or compressed. {_cure(prefix)}")
    if len(found) > 1:
        raise InputError(f"Both {found[0]} and {found[1]} could be the {language} side. Remove one.")
    return found[0]


def _cure(prefix: Path) -> str:
    if files := files_of(prefix):
        return f"There is {', '.join(path.name for path in files)}: check the language codes."
    return nearest_name(prefix) or (
        "Name a file, or the prefix of two files: `train` for train.az and train.en."
    )


def nearest_name(missing: Path) -> str:
    """A sentence that names the file, prefix or folder that was probably meant, if there is one."""
    while not missing.parent.is_dir():
        missing = missing.parent
    beside = list(missing.parent.glob("*"))
    names = {path.name for path in beside} | {split_name(path)[0].name for path in beside}
    return nearest(missing.name, sorted(names - {missing.name}))


def read_pairs(source_file: Path, target_file: Path) -> Iterator[Pair]:
    """Blank lines past the other file's end are an editor's, and are ignored."""
    sources = targets = 0
    unmatched = False
    for source, target in zip_longest(read_lines(source_file), read_lines(target_file)):
        sources += source is not None
        targets += target is not None
        if source is not None and target is not None:
            yield Pair(source, target, source_file, sources)
        elif source or target:
            unmatched = True
    if unmatched:
        raise InputError(
            f"{source_file} has {sources} lines, but {target_file} has {targets}. "
            f"Line n of one must translate line n of the other.{_parting(source_file, target_file)}"
        )


def _parting(source_file: Path, target_file: Path) -> str:
    from .alignment import ROWS_EXAMINED, shifted_stretches

    pairs = list(islice(zip(read_lines(source_file), read_lines(target_file), strict=False), ROWS_EXAMINED))
    stretch = next(shifted_stretches(pairs), None)
    return f" They seem to part near line {stretch.first + 1}." if stretch else ""
