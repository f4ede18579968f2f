"""From a study's files to its held-out sets and cleaned corpora."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

from ..corpus.cleaning import Cleaner, counted, fingerprint, hold_out, usual_ratio
from ..corpus.formats import Source, every_text, locate
from ..corpus.moses import Pair
from ..spaces.data import Entry
from ..spaces.errors import InputError, KeyPath, SettingError, dotted
from ..spaces.study import StudyFile
from .events import StageEvent
from .ingest import Ingested, Ingester, all_pairs, store_pairs
from .kinds import Pairs, Text
from .store import Store
from .task import Corpus

_FEWEST_HELD_OUT = 5
_PARENT_VALID_LINES = 500
# The draw is repeated at every invocation, which for all of a large parent would take minutes.
_PARENT_PAIRS_DRAWN_FROM = 100_000
_LINES_NAMED = 5
Sources = Sequence[Source]
Note = Callable[[str], None]


@dataclass(frozen=True)
class Corpora:
    child: Corpus
    parents: dict[str, Corpus]
    monolingual: dict[str, Text]
    tests: dict[str, Pairs]
    cleaning: dict[str, Ingested]


@dataclass(frozen=True)
class Located:
    """A study's files. All are found before any is read, so that a typing mistake shows at once."""

    train: Sources
    valid: Sources
    tests: dict[str, Sources]
    parents: dict[str, tuple[Sources, Sources]]
    """Each parent's training and validation files."""
    monolingual: dict[str, Sources]

    @classmethod
    def of(cls, file: StudyFile) -> "Located":
        child = (file.source, file.target)
        return cls(
            _find(file.data.train, child, ("data", "train")),
            _find(file.data.valid, child, ("data", "valid")),
            {name: _find(each, child, _test_key(name)) for name, each in file.data.test.items()},
            {
                name: (
                    _find(parent.train, file.languages_of(name), ("parents", name, "train")),
                    _find(parent.valid, file.languages_of(name), ("parents", name, "valid")),
                )
                for name, parent in file.parents.items()
                if parent.train
            },
            {
                name: _find(each, (name,), ("monolingual", name))
                for name, each in file.monolingual.items()
                if each
            },
        )


def store_corpora(
    file: StudyFile, store: Store, note: Note, on_event: Callable[[StageEvent], None]
) -> Corpora:
    located = Located.of(file)
    valid, tests = _child_held_out(file, located, note)
    with _about(("exclude",)):
        excluded = {fingerprint(text) for entry in file.exclude for text in every_text(entry)}
    held_out = _fingerprints(valid, *tests.values()) | excluded

    cleaning: dict[str, Ingested] = {}
    ingester = Ingester(store, file.cleaning, on_event)

    def corpus(name: str, language: str, files: Sources, own_valid: Sequence[Pair], at: KeyPath) -> Corpus:
        kept_out = held_out | _fingerprints(own_valid)
        cleaning[name] = ingester.ingest(name, files, kept_out)
        _require_lines(cleaning[name], (*at, "train"))
        return Corpus(name, language, Pairs(*cleaning[name].texts), store_pairs(store, name, own_valid))

    child_name = file.child_language if file.child_language not in file.parents else "child"
    child = corpus(child_name, file.child_language, located.train, valid, ("data",))
    parents = {}
    for name, (files, valid_files) in located.parents.items():
        own_valid = (
            _read_set(valid_files, ("parents", name, "valid"), note)
            if valid_files
            else _drawn_parent_valid(file, name, files, held_out)
        )
        language = file.languages_of(name)[file.shared_side == "source"]
        parents[name] = corpus(name, language, files, own_valid, ("parents", name))

    monolingual = {}
    for language, files in located.monolingual.items():
        name = f"{language} text"
        cleaning[name] = ingester.ingest(name, files, held_out)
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


def _find(entries: Iterable[Entry], languages: tuple[str, ...], at: KeyPath) -> Sources:
    """Naming both files of a Moses pair names it once."""
    found: dict[object, Source] = {}
    with _about(at):
        for source in (locate(entry, languages) for entry in entries):
            found.setdefault((source.files, source.settings), source)
    return list(found.values())


def _test_key(name: str) -> KeyPath:
    """A single test set is written with no name."""
    return ("data", "test") if name == "test" else ("data", "test", name)


def _fingerprints(*sets: Iterable[Pair]) -> set[str]:
    return {fingerprint(side) for pairs in sets for pair in pairs for side in (pair.source, pair.target)}


def _require_lines(ingested: Ingested, at: KeyPath) -> None:
    if not ingested.texts[0].lines:
        raise SettingError(at, f"nothing is left to train on ({counted(ingested.dropped) or 'it is empty'}).")


def _read_set(sources: Sources, at: KeyPath, note: Note) -> list[Pair]:
    read = [pair for source in sources for pair in source.pairs()]
    pairs, skipped = ([pair for pair in read if bool(pair.skipped) == wanted] for wanted in (False, True))
    if not any(pair.source and pair.target for pair in pairs):
        raise SettingError(at, "it holds no pair of sentences.")
    if skipped:
        reasons = counted(Counter(pair.skipped for pair in skipped))
        places = ", ".join(f"{pair.file.name} line {pair.line}" for pair in skipped[:_LINES_NAMED])
        note(f"{dotted(at)} is read without {reasons}: {places}{', ...' * (len(skipped) > _LINES_NAMED)}.")
    return pairs


def _draw_sets(
    file: StudyFile, files: Sources, taken: set[str], at: KeyPath, first: int | None = None
) -> tuple[list[Pair], list[Pair]]:
    cleaner = Cleaner(file.cleaning, taken, usual_ratio(all_pairs(files)))
    valid, test = hold_out(
        pair for pair in islice(all_pairs(files), first) if not cleaner.objection(pair.source, pair.target)
    )
    if min(len(valid), len(test)) < _FEWEST_HELD_OUT:
        raise SettingError(
            at, "too few clean pairs to hold some out. Give 100 or more, or name the held-out sets."
        )
    return valid, test


def _child_held_out(
    file: StudyFile, located: Located, note: Note
) -> tuple[list[Pair], dict[str, list[Pair]]]:
    valid = _read_set(located.valid, ("data", "valid"), note) if located.valid else []
    tests = {name: _read_set(each, _test_key(name), note) for name, each in located.tests.items()}
    if valid and tests:
        return valid, tests
    drawn_valid, drawn_test = _draw_sets(
        file, located.train, _fingerprints(valid, *tests.values()), ("data",)
    )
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


def _drawn_parent_valid(file: StudyFile, name: str, files: Sources, held_out: set[str]) -> list[Pair]:
    valid, _ = _draw_sets(file, files, held_out, ("parents", name), _PARENT_PAIRS_DRAWN_FROM)
    return valid[:_PARENT_VALID_LINES]
