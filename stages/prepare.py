"""From a study to its task."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..spaces.study import StudyFile
from .corpora import store_corpora
from .events import StageEvent
from .ingest import Ingested
from .kinds import Pairs
from .pretrained import with_pretrained
from .store import Store
from .task import Task
from .vocabularies import pin_shared_vocabulary


@dataclass(frozen=True)
class Prepared:
    task: Task
    tests: dict[str, Pairs]
    cleaning: dict[str, Ingested]


def prepare(
    file: StudyFile,
    store: Store,
    out: Path,
    note: Callable[[str], None],
    on_event: Callable[[StageEvent], None],
) -> Prepared:
    corpora = store_corpora(file, store, note, on_event)
    shared_language = file.target if file.shared_side == "target" else file.source
    shared_texts = [each.train.side(file.shared_side) for each in corpora.parents.values() or [corpora.child]]
    task = Task(
        shared_language=shared_language,
        shared_side=file.shared_side,
        shared_vocabulary=pin_shared_vocabulary(file, shared_language, shared_texts, store, out),
        child=corpora.child,
        parents=corpora.parents,
        monolingual=corpora.monolingual,
        size=file.model,
        vocabulary_sizes=file.vocabulary_sizes,
        decoding=file.decoding,
        seed=file.seed,
    )
    return Prepared(with_pretrained(task, file, store), corpora.tests, corpora.cleaning)
