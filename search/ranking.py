"""Ranking the candidate parents without training any."""

from dataclasses import dataclass
from itertools import islice
from math import ceil

from ..corpus.overlap import overlap, subword_types
from ..corpus.subwords import Subwords
from ..corpus.transliteration import Transliteration
from ..stages.kinds import SUBWORDS_FILE
from ..stages.store import Store
from ..stages.task import Corpus, Task

_SAMPLE_LINES = 10_000
_SIZE_EXPONENT = 0.5
# What a pretrained model is taken to have seen, since its files don't say.
_PRETRAINED_PAIRS = 10_000_000


@dataclass(frozen=True)
class Ranked:
    name: str
    pairs: int
    overlap: float
    pretrained: bool = False

    @property
    def merit(self) -> float:
        return float(self.overlap * self.pairs**_SIZE_EXPONENT)


def rank_parents(task: Task, store: Store, *, transliterate: bool = False) -> list[Ranked]:
    """The best first."""

    def pieces(corpus: Corpus) -> set[str]:
        text = corpus.train.side(task.other_side)
        lines = islice(store.lines(text), 0, None, ceil(text.lines / _SAMPLE_LINES))
        return subword_types(list(map(Transliteration(corpus.language), lines) if transliterate else lines))

    child = pieces(task.child) if task.parents or task.pretrained else set()
    ranked = [
        Ranked(name, each.train.source.lines, overlap(child, pieces(each)))
        for name, each in task.parents.items()
    ]
    for name, model in task.pretrained.items():
        known = Subwords.load(store.folder(model.vocabulary(task.other_side)) / SUBWORDS_FILE).pieces
        ranked.append(
            Ranked(name, _PRETRAINED_PAIRS, len(child & set(known)) / max(len(child), 1), pretrained=True)
        )
    return sorted(ranked, key=lambda each: (each.merit, each.pairs), reverse=True)
