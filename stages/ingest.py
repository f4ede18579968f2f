"""Cleaning the user's files into the store, once for each content."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from ..corpus.cleaning import Cleaner, usual_ratio
from ..corpus.lines import count_lines, read_lines
from ..corpus.moses import Pair, read_pairs
from ..spaces.data import Cleaning
from .events import StageEvent, reporting
from .files import file_digest
from .kinds import TEXT_FILE, Cleaned, Pairs, Text
from .stage import Stage, digest_of
from .store import Store

DROPPED_FILE = "dropped.jsonl"
FilePairs = Sequence[tuple[Path, Path]]
Row = tuple[tuple[str, ...], Path, int]


@dataclass(frozen=True, eq=False, kw_only=True)
class Ingestion(Stage):
    """The record that these files, cleaned by these rules, gave those texts."""

    file_digests: tuple[tuple[str, ...], ...]
    limits: Cleaning
    held_out_digest: str


@dataclass(frozen=True)
class Ingested:
    texts: tuple[Text, ...]
    dropped: dict[str, int]
    dropped_file: Path


def all_pairs(files: FilePairs) -> Iterator[Pair]:
    for source_file, target_file in files:
        yield from read_pairs(source_file, target_file)


def store_pairs(store: Store, label: str, pairs: Sequence[Pair]) -> Pairs:
    """Store a validation or test set as it is."""
    return Pairs(*_store_texts(store, label, 2, ((pair.source, pair.target) for pair in pairs)))


@dataclass(frozen=True)
class Ingester:
    store: Store
    limits: Cleaning
    on_event: Callable[[StageEvent], None]

    def pairs(self, label: str, files: FilePairs, held_out: Set[str]) -> Ingested:
        rows = (((pair.source, pair.target), pair.file, pair.line) for pair in all_pairs(files))
        return self._ingest(label, files, held_out, rows, lambda: usual_ratio(all_pairs(files)))

    def lines(self, label: str, files: Sequence[Path], held_out: Set[str]) -> Ingested:
        rows = (((line,), file, number) for file in files for number, line in enumerate(read_lines(file), 1))
        return self._ingest(label, [(file,) for file in files], held_out, rows, lambda: 1.0)

    def _ingest(
        self,
        label: str,
        files: Sequence[Sequence[Path]],
        held_out: Set[str],
        rows: Iterable[Row],
        ratio: Callable[[], float],
    ) -> Ingested:
        """`rows` and `ratio` are lazy: if the store has the result, the files are only hashed."""
        store = self.store
        record = Ingestion(
            label=f"clean {label}",
            file_digests=tuple(tuple(map(file_digest, sides)) for sides in files),
            limits=self.limits,
            held_out_digest=digest_of(sorted(held_out)),
        )
        if store.has(record) and all(map(store.has, (known := _ingested(store, record, label)).texts)):
            return known
        cleaner, dropped = Cleaner(self.limits, held_out, ratio()), Counter[str]()
        total = sum(count_lines(sides[0]) for sides in files)

        def kept(log: TextIO) -> Iterator[tuple[str, ...]]:
            for text, file, line in reporting(
                rows, total, lambda at: self.on_event(StageEvent.of(record, "running", at))
            ):
                if reason := cleaner.objection(*text):
                    dropped[reason] += 1
                    entry = {"file": file.name, "line": line, "reason": reason, "text": text}
                    print(json.dumps(entry, ensure_ascii=False), file=log)
                else:
                    yield text

        with store.draft() as draft:
            with (draft / DROPPED_FILE).open("w", encoding="utf-8") as log:
                texts = _store_texts(store, label, len(files[0]), kept(log))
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
