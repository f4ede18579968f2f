"""Finding the corpora in a folder, with their languages and their roles."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Literal

from ..spaces.data import Table
from ..spaces.errors import InputError
from .formats import format_of, locate, read_units
from .languages import Tag, base_language, matching, same_language, tag_of
from .moses import split_name
from .selection import with_own_languages
from .units import Request, Unit, roles_of
from .unpacking import plain_name

Role = Literal["train", "valid", "test"]
_ROLES: dict[Role, str] = {
    "test": r"(news|dev)?test(s|set|ing)?|tst|eval",
    "valid": r"(news)?dev(set|el|elopment)?|val(id|idation)?|tun(e|ing)",
    "train": r"train(set|ing)?",
}
_IGNORED = (".", "~$", "__", "README", "LICEN")
_UNITS_SEEN = 200
_ROWS_COUNTED = 20_000
# Endings of files, and headings of columns, that are also the codes of languages.
_NO_LANGUAGES = (
    "bak|bin|doc|ids|idx|ini|key|len|log|npy|num|old|out|pdf|png|pos|ref|row|seq|set|sh|src|tag|tar|"
    "tgt|tmp|trg|txt|url|xls|xml|yml|zip"
)


@dataclass(frozen=True)
class Found:
    path: Path
    """A file, or a Moses prefix."""
    role: Role
    languages: tuple[str, ...]
    columns: tuple[str | int, ...] = ()
    """Those of its two languages, if only its name tells the languages."""
    sheet: str | None = None

    def has(self, *languages: str) -> bool:
        places = [matching(self.languages, language) for language in languages]
        return all(places) and len({each[0] for each in places}) == len(languages)

    def entry(self, source: str) -> Table:
        backwards = not same_language(self.languages[0], source)
        return Table.model_construct(
            path=self.path, columns=self.columns[::-1] if backwards else (), sheet=self.sheet
        )

    def size(self, source: str, target: str) -> int:
        """Its pairs, up to 20,000. Raises InputError if a study couldn't read them."""
        pairs = locate(self.entry(source), (source, target)).pairs()
        return sum(1 for pair in islice(pairs, _ROWS_COUNTED) if not pair.skipped)


def discover(paths: Iterable[Path], hints: Sequence[str], note: Callable[[str], None]) -> list[Found]:
    """`hints` are the languages that the user named. They label what doesn't label itself."""
    sides: dict[Path, dict[Path, str]] = defaultdict(dict)
    roots: dict[Path, Path] = {}
    found = []
    files = {file: root for root in paths for file in _files(root)}
    for file, root in files.items():
        prefix, label = split_name(file)
        one_side = not format_of(file) or (".txt" in file.suffixes and not _named_languages(label))
        if one_side and _is_language(label, hints):
            sides[prefix][file], roots[prefix] = label, root
    for prefix, labels in sides.items():
        # A lone file is monolingual text, known by its own name.
        path = prefix if len(labels) > 1 else next(iter(labels))
        found.append(Found(path, _role(prefix, roots[prefix]), tuple(labels.values())))
    for file, root in files.items():
        if format_of(file) and file not in sides.get(split_name(file)[0], ()):
            try:
                found += _tables(file, _role(file, root), hints)
            except InputError as error:
                note(f"Left out: {error}")
    return found


def _files(path: Path) -> Iterator[Path]:
    """Without hidden folders, Office's lock files, Python environments, or what studies wrote."""
    if path.is_file():
        yield path
    elif not any((path / mark).exists() for mark in ("study.json", "pyvenv.cfg")):
        for inner in sorted(path.glob("*")):
            loops = inner.is_symlink() and path.resolve().is_relative_to(inner.resolve())
            if not inner.name.upper().startswith(_IGNORED) and not loops:
                yield from _files(inner)


def _is_language(label: str, expected: Sequence[str]) -> bool:
    return label in expected or (not re.fullmatch(_NO_LANGUAGES, label.lower()) and tag_of(label) is not None)


def _role(path: Path, root: Path) -> Role:
    """The innermost name that tells."""
    folders = path.parent.relative_to(root).parts if root.is_dir() else ()
    return next(filter(None, map(_role_named, (path.name, *reversed(folders)))), "train")


def _role_named(name: str) -> Role | None:
    words = re.findall("[a-z]+", name.lower())
    return next((role for role, said in _ROLES.items() if any(re.fullmatch(said, w) for w in words)), None)


def _tables(file: Path, role: Role, hints: Sequence[str]) -> list[Found]:
    if format_of(file) == "xlsx":
        from .workbook import sheets_with_tables

        if len(sheets := sheets_with_tables(Request(file, ()))) > 1:
            return [_labelled(Request(file, (), sheet=s), _role_named(s) or role, hints) for s in sheets]
    return [_labelled(Request(file, ()), role, hints)]


def _labelled(request: Request, role: Role, hints: Sequence[str]) -> Found:
    file = request.path
    units = list(islice(read_units(format_of(file) or "", request), _UNITS_SEEN))
    labels = list(dict.fromkeys(label for unit in units for label in with_own_languages(unit).labels))
    named = _named_languages(plain_name(file)) or _named_languages(file.absolute().parent.name)
    if len(hints) == 2 and not any(matching(named, hint) for hint in hints):
        named = ()
    languages = _languages_among(labels, (*hints, *named))
    # One language may stand alone in the name: de.tsv, or az/LC_MESSAGES/app.po.
    alone = [plain_name(file).partition(".")[0], *file.parent.parts[-2:-1] * (format_of(file) == "po")]
    # Words such as `all` and `raw` are codes too, but not of languages with two-letter ones.
    own = _languages_among([name for name in alone if tag_of(name) and len(base_language(name)) == 2], ())
    if len(languages) == 1:
        others = [each for each in (*named, *own, *hints) if not same_language(each, languages[0])]
        languages += tuple(others[:1])
    elif not languages and (named or len(hints) == 2):
        languages = named or (own[0] if own and not same_language(own[0], hints[1]) else hints[0], hints[1])
        return Found(file, role, languages, _two_columns(units), request.sheet)
    if len(languages) < 2:
        raise InputError(f"{file} names no two languages. Add a header, or name it like train.az-en.tsv.")
    return Found(file, role, languages, sheet=request.sheet)


def _two_columns(units: Sequence[Unit]) -> tuple[str | int, ...]:
    for unit in units:
        if roles := roles_of(unit.labels):
            return tuple(unit.labels[at] for at in roles)
        if len(used := tuple(at + 1 for at, text in enumerate(unit.texts) if text)) == 2:
            return used
    return ()


def _languages_among(labels: Sequence[str], expected: Sequence[str]) -> tuple[str, ...]:
    return tuple(
        _code(tag) if (tag := tag_of(each)) else each for each in labels if _is_language(each, expected)
    )


def _code(tag: Tag) -> str:
    return "-".join(filter(None, tag))


def _named_languages(name: str) -> tuple[str, ...]:
    """`az-en` in `train.az-en.tsv`. In `pt-BR`, the capitals mark a region."""
    for part in name.split("."):
        for pair in pairwise(re.split("[-_]", part)):
            codes = all(re.fullmatch("[a-z]{2,3}", each) and tag_of(each) for each in pair)
            if codes and not any(map(_role_named, pair)):
                return pair
    return ()
