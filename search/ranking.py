"""Ranking the candidate parents without training any."""

from dataclasses import dataclass
from itertools import islice
from math import ceil

from ..corpus.overlap import overlap, subword_types
from ..corpus.transliteration import Transliteration
from ..stages.store import Store
from ..stages.task import Corpus, Task

_SAMPLE_LINES = 10_000
_SIZE_EXPONENT = 0.5


@dataclass(frozen=True)
class Ranked:
    name: str
    pairs: int
    overlap: float

    @property
    def merit(self) -> float:
        return float(self.overlap * self.pairs**_SIZE_EXPONENT)


def rank_parents(task: Task, store: Store, *, transliterate: bool = False) -> list[Ranked]:
    """The best first."""

    def pieces(corpus: Corpus) -> set[str]:
        text = corpus.train.side(task.other_side)
        lines = islice(store.lines(text), 0, None, ceil(text.lines / _SAMPLE_LINES))
        return subword_types(list(map(Transliteration(corpus.language), lines) if transliterate else lines))

    child = pieces(task.child) if task.parents else set()
    ranked = [
        Ranked(name, each.train.source.lines, overlap(child, pieces(each)))
        for name, each in task.parents.items()
    ]
    return sorted(ranked, key=lambda each: (each.merit, each.pairs), reverse=True)
