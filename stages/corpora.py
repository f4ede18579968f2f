"""From a study's files to its held-out sets and cleaned corpora."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ..corpus.cleaning import Cleaner, fingerprint, hold_out, usual_ratio
from ..corpus.lines import read_lines
from ..corpus.moses import Pair, find_side, find_sides
from ..spaces.errors import InputError, KeyPath, SettingError
from ..spaces.study import StudyFile
from .events import StageEvent
from .ingest import FilePairs, Ingested, Ingester, all_pairs, store_pairs
from .kinds import Pairs, Text
from .store import Store
from .task import Corpus

_FEWEST_HELD_OUT = 5
_PARENT_VALID_LINES = 500
# The draw is repeated at every invocation, which for all of a large parent would take minutes.
_PARENT_PAIRS_DRAWN_FROM = 100_000


@dataclass(frozen=True)
class Corpora:
    child: Corpus
    parents: dict[str, Corpus]
    monolingual: dict[str, Text]
    tests: dict[str, Pairs]
    cleaning: dict[str, Ingested]


def store_corpora(
    file: StudyFile,
    store: Store,
    note: Callable[[str], None],
    on_event: Callable[[StageEvent], None],
) -> Corpora:
    languages = (file.source, file.target)
    train_files = _find(file.data.train, languages, ("data", "train"))
    parent_files = {
        name: [
            _find(getattr(parent, key), file.languages_of(name), ("parents", name, key))
            for key in ("train", "valid")
        ]
        for name, parent in file.parents.items()
        if parent.train
    }
    valid, tests = _child_held_out(file, train_files, note)
    held_out = _fingerprints(valid, *tests.values()) | _excluded(file)

    cleaning: dict[str, Ingested] = {}
    ingester = Ingester(store, file.cleaning, on_event)

    def corpus(name: str, language: str, files: FilePairs, own_valid: Sequence[Pair], at: KeyPath) -> Corpus:
        kept_out = held_out | _fingerprints(own_valid)
        cleaning[name] = ingester.pairs(name, files, kept_out)
        _require_lines(cleaning[name], (*at, "train"))
        return Corpus(name, language, Pairs(*cleaning[name].texts), store_pairs(store, name, own_valid))

    child_name = file.child_language if file.child_language not in file.parents else "child"
    child = corpus(child_name, file.child_language, train_files, valid, ("data",))
    parents = {}
    for name, (files, valid_files) in parent_files.items():
        own_valid = _parent_valid(file, name, files, valid_files, held_out)
        language = file.languages_of(name)[file.shared_side == "source"]
        parents[name] = corpus(name, language, files, own_valid, ("parents", name))

    monolingual = {}
    for language, paths in file.monolingual.items():
        with _about(("monolingual", language)):
            found = [path if path.is_file() else find_side(path, language) for path in paths]
        name = f"{language} text"
        cleaning[name] = ingester.lines(name, found, held_out)
        _require_lines(cleaning[name], ("monolingual", language))
        (monolingual[language],) = cleaning[name].texts

    stored_tests = {name: store_pairs(store, name, pairs) for name, pairs in tests.items()}
    return Corpora(child, parents, monolingual, stored_tests, cleaning)


@contextmanager
def _about(key: KeyPath) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise SettingError(key, str(error)) from None


def _find(prefixes: Iterable[Path], languages: tuple[str, str], at: KeyPath) -> FilePairs:
    with _about(at):
        return [find_sides(prefix, *languages) for prefix in prefixes]


def _fingerprints(*sets: Iterable[Pair]) -> set[str]:
    return {fingerprint(side) for pairs in sets for pair in pairs for side in (pair.source, pair.target)}


def _excluded(file: StudyFile) -> set[str]:
    """`exclude` may name other children's sets, so a prefix stands for its files in every language."""
    found: list[Path] = []
    for path in file.exclude:
        beside = [each for each in path.parent.glob("*") if each.name.startswith(f"{path.name}.")]
        if not path.is_file() and not beside:
            raise SettingError(("exclude",), f"found neither {path} nor files that start with {path.name}.")
        found += [path] if path.is_file() else beside
    return {fingerprint(line) for path in found for line in read_lines(path)}


def _require_lines(ingested: Ingested, at: KeyPath) -> None:
    if not ingested.texts[0].lines:
        reasons = ", ".join(f"{count} {reason}" for reason, count in ingested.dropped.items())
        raise SettingError(at, f"nothing is left to train on ({reasons or 'it is empty'}).")


def _read_set(files: FilePairs, at: KeyPath) -> list[Pair]:
    pairs = list(all_pairs(files))
    if not any(pair.source and pair.target for pair in pairs):
        raise SettingError(at, "it holds no pair of sentences.")
    return pairs


def _draw_sets(
    file: StudyFile, files: FilePairs, taken: set[str], at: KeyPath, first: int | None = None
) -> tuple[list[Pair], list[Pair]]:
    cleaner = Cleaner(file.cleaning, taken, usual_ratio(all_pairs(files)))
    valid, test = hold_out(
        pair for pair in islice(all_pairs(files), first) if not cleaner.objection(pair.source, pair.target)
    )
    if min(len(valid), len(test)) < _FEWEST_HELD_OUT:
        raise SettingError(at, "too few clean pairs to hold some out. Add pairs, or name the held-out sets.")
    return valid, test


def _child_held_out(
    file: StudyFile, train_files: FilePairs, note: Callable[[str], None]
) -> tuple[list[Pair], dict[str, list[Pair]]]:
    def read(prefixes: Sequence[Path], at: KeyPath) -> list[Pair]:
        return _read_set(_find(prefixes, (file.source, file.target), at), at)

    valid = read(file.data.valid, ("data", "valid")) if file.data.valid else []
    tests = {name: read(prefixes, ("data", "test", name)) for name, prefixes in file.data.test.items()}
    if valid and tests:
        return valid, tests
    drawn_valid, drawn_test = _draw_sets(file, train_files, _fingerprints(valid, *tests.values()), ("data",))
    if not valid:
        valid = drawn_valid
        note(_held_out_note("validation", len(valid)))
    if not tests:
        chosen_on = _fingerprints(valid)
        tests = {"test": [pair for pair in drawn_test if not _fingerprints([pair]) & chosen_on]}
        note(_held_out_note("test", len(tests["test"])))
    return valid, tests


def _held_out_note(kind: str, size: int) -> str:
    # A sentence's chrF has a standard deviation of about 25 on Tatoeba.
    return (
        f"No {kind} set was given, so {size} training pairs are held out. "
        f"Its chrF is good to about ±{2 * 25 / size**0.5:.0f} points."
    )


def _parent_valid(
    file: StudyFile, name: str, files: FilePairs, given: FilePairs, held_out: set[str]
) -> list[Pair]:
    if given:
        return _read_set(given, ("parents", name, "valid"))
    return _draw_sets(file, files, held_out, ("parents", name), _PARENT_PAIRS_DRAWN_FROM)[0][
        :_PARENT_VALID_LINES
    ]
