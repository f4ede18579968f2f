"""Cleaning the user's files into the store, once for each content."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from ..corpus.cleaning import Cleaner, usual_ratio
from ..corpus.formats import Source
from ..corpus.moses import Pair
from ..spaces.data import Cleaning
from ..spaces.errors import InputError
from .events import Progress, StageEvent, reporting
from .files import file_digest
from .kinds import TEXT_FILE, Cleaned, Pairs, Text
from .stage import Stage, digest_of
from .store import Store

DROPPED_FILE = "dropped.jsonl"


@dataclass(frozen=True, eq=False, kw_only=True)
class Ingestion(Stage):
    """The record that these files, cleaned by these rules, gave those texts."""

    file_digests: tuple[tuple[str, ...], ...]
    readings: tuple[tuple[object, ...], ...]
    limits: Cleaning
    held_out_digest: str


@dataclass(frozen=True)
class Ingested:
    texts: tuple[Text, ...]
    dropped: dict[str, int]
    dropped_file: Path


def all_pairs(sources: Iterable[Source]) -> Iterator[Pair]:
    """Without those that their file marks as no translation."""
    return (pair for source in sources for pair in source.pairs() if not pair.skipped)


def write_dropped(cleaning: Mapping[str, Ingested], path: Path) -> None:
    """Every corpus's dropped lines, in one new file."""
    try:
        with path.open("x", encoding="utf-8") as listing:
            for name, ingested in cleaning.items():
                with ingested.dropped_file.open("rb") as entries:
                    for entry in entries:
                        print(
                            json.dumps({"corpus": name} | json.loads(entry), ensure_ascii=False), file=listing
                        )
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}. Name a new file.") from None


def store_pairs(store: Store, label: str, pairs: Sequence[Pair]) -> Pairs:
    """Store a validation or test set as it is."""
    return Pairs(*_store_texts(store, label, 2, ((pair.source, pair.target) for pair in pairs)))


@dataclass(frozen=True)
class Ingester:
    store: Store
    limits: Cleaning
    on_event: Callable[[StageEvent], None]

    def ingest(self, label: str, sources: Sequence[Source], held_out: Set[str]) -> Ingested:
        """Pairs or monolingual lines. If the store has the result, the files are only hashed."""
        store, sides = self.store, len(sources[0].request.languages)
        record = Ingestion(
            label=f"clean {label}",
            file_digests=tuple(tuple(map(file_digest, source.files)) for source in sources),
            readings=tuple(source.settings for source in sources),
            limits=self.limits,
            held_out_digest=digest_of(sorted(held_out)),
        )
        if store.has(record) and all(map(store.has, (known := _ingested(store, record, label)).texts)):
            return known
        sizes = [source.size() for source in sources]
        ratio = usual_ratio(all_pairs(sources)) if sides == 2 else 1.0
        cleaner, dropped = Cleaner(self.limits, held_out, ratio), Counter[str]()

        def report(progress: Progress) -> None:
            self.on_event(StageEvent.of(record, "running", None if None in sizes else progress))

        def kept(log: TextIO) -> Iterator[tuple[str, ...]]:
            rows = ((source, row) for source in sources for row in source.rows())
            for source, (line, text, skipped) in reporting(rows, sum(filter(None, sizes)), report):
                if reason := skipped or cleaner.objection(*text):
                    dropped[reason] += 1
                    entry = {"file": source.files[0].name, "line": line, "reason": reason, "text": text}
                    print(json.dumps(entry, ensure_ascii=False), file=log)
                else:
                    yield text

        with store.draft() as draft:
            with (draft / DROPPED_FILE).open("w", encoding="utf-8") as log:
                texts = _store_texts(store, label, sides, kept(log))
            described = [{"digest": t.digest, "lines": t.lines, "letters": t.letters} for t in texts]
            store.publish(record, draft, {"texts": described, "dropped": dict(dropped)})
        self.on_event(StageEvent.of(record, "finished"))
        return _ingested(store, record, label)


def _ingested(store: Store, record: Ingestion, label: str) -> Ingested:
    facts: dict[str, Any] = store.facts(record)
    texts = tuple(Cleaned(label=label, **described) for described in facts["texts"])
    return Ingested(texts, facts["dropped"], store.folder(record) / DROPPED_FILE)


def _store_texts(store: Store, label: str, sides: int, rows: Iterable[tuple[str, ...]]) -> list[Cleaned]:
    with ExitStack() as stack:
        drafts = [stack.enter_context(store.draft()) for _ in range(sides)]
        files = [stack.enter_context((draft / TEXT_FILE).open("wb")) for draft in drafts]
        lines, characters = 0, [0] * sides
        for row in rows:
            lines += 1
            for side, line in enumerate(row):
                characters[side] += len(line)
                files[side].write(f"{line}\n".encode())
        texts = []
        for draft, file, count in zip(drafts, files, characters, strict=True):
            # A Chinese character has two bytes more than a Latin letter, and says nearly three times as much.
            size = max(count, (file.tell() - lines - count) * 4 // 3)
            file.close()
            texts.append(
                Cleaned(label=label, digest=file_digest(draft / TEXT_FILE), lines=lines, letters=size)
            )
            store.publish(texts[-1], draft, {})
        return texts
