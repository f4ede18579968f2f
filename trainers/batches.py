"""An endless stream of batches from a weighted mixture of corpora. It depends on the seed alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from math import ceil
from statistics import fmean

import numpy as np

from ..corpus.subwords import PAD
from ..model.rows import Integers, lay_out
from .packing import Row, Shape, choose_shapes, pack
from .sentences import Sentences

SOURCE, TARGET, TEACHER_SOURCE = "source", "target", "teacher_source"
_POOL_PAIRS = 16_384

Corpus = Mapping[str, Sentences]
"""Parallel columns by name. All but the target are packed as sources."""


@dataclass(frozen=True)
class Batch:
    columns: dict[str, Integers]
    """Each is the four arrays of `Rows`: [4, rows, width]."""
    target_tokens: int
    """Real ones, in the whole batch: a share keeps this count, so that shares' losses add up."""

    @property
    def rows(self) -> int:
        return int(self.columns[TARGET].shape[1])

    def share(self, index: int, of: int) -> "Batch":
        """Every `of`-th row. Empty rows fill up, so that all shares have one shape."""
        if of == 1:
            return self
        columns = {}
        for name, layout in self.columns.items():
            mine = layout[:, index::of]
            columns[name] = np.zeros((4, ceil(layout.shape[1] / of), layout.shape[2]), dtype=np.int64)
            columns[name][:2] = PAD
            columns[name][:, : mine.shape[1]] = mine
        return Batch(columns, self.target_tokens)


class Mixture:
    """A pair is a [corpus, line] row of integers."""

    def __init__(
        self, corpora: Sequence[Corpus], shares: Sequence[float], batch_tokens: int, seed: int
    ) -> None:
        self._corpora, self._seed = corpora, seed
        self._shares = np.array(shares) / sum(shares)
        self._epoch_pairs = len(corpora[0][TARGET]) / float(self._shares[0])
        longest = {name: max(corpus[name].longest() for corpus in corpora) for name in corpora[0]}
        self.longest_source = longest.get(SOURCE, 0)
        sources, targets = self._sizes(next(self._pools()))
        self._mean_target = float(targets.mean())
        self.length_ratio = float(targets.sum() / sources.sum()) if sources.any() else 1.0
        widest = (max((longest[name] for name in longest if name != TARGET), default=0), longest[TARGET])
        self.usual_shape, self._wide_shape = choose_shapes(sources, targets, widest, batch_tokens)

    def steps_for(self, epochs: float) -> int:
        per_batch = fmean(batch.target_tokens for batch in islice(self, 50))
        return ceil(epochs * self._epoch_pairs * self._mean_target / per_batch)

    def __iter__(self) -> Iterator[Batch]:
        random = np.random.default_rng([self._seed, 0])
        left_over = np.empty((0, 2), dtype=np.int64)
        for fresh in self._pools():
            pairs = np.concatenate([left_over, random.permutation(fresh)])
            batches, left = pack(*self._sizes(pairs), self.usual_shape, self._wide_shape, random)
            yield from (self._batch(pairs, shape, rows) for shape, rows in batches)
            left_over = pairs[left]

    def _pools(self) -> Iterator[Integers]:
        """An epoch of pairs at a time, or part of one. Each corpus is read in endless shuffled passes."""
        randoms = [np.random.default_rng([self._seed, 1 + index]) for index in range(len(self._corpora))]
        unread = [np.empty(0, dtype=np.int64) for _ in self._corpora]
        owed = np.zeros(len(self._corpora))
        while True:
            owed += self._shares * min(self._epoch_pairs, _POOL_PAIRS)
            pool = []
            for index, count in enumerate(np.rint(owed).astype(int)):
                while len(unread[index]) < count:
                    another_pass = randoms[index].permutation(len(self._corpora[index][TARGET]))
                    unread[index] = np.concatenate([unread[index], another_pass])
                lines, unread[index] = np.split(unread[index], [count])
                pool.append(np.stack([np.full_like(lines, index), lines], axis=1))
                owed[index] -= count
            yield np.concatenate(pool)

    def _lengths(self, pairs: Integers, column: str) -> Integers:
        lengths = np.empty(len(pairs), dtype=np.int64)
        for index, corpus in enumerate(self._corpora):
            mine = pairs[:, 0] == index
            lengths[mine] = corpus[column].lengths(pairs[mine, 1])
        return lengths

    def _sizes(self, pairs: Integers) -> tuple[Integers, Integers]:
        sources = [self._lengths(pairs, name) for name in self._corpora[0] if name != TARGET]
        return np.max([np.zeros(len(pairs), dtype=np.int64), *sources], axis=0), self._lengths(pairs, TARGET)

    def _batch(self, pool: Integers, shape: Shape, rows: list[Row]) -> Batch:
        pairs = pool[list(chain.from_iterable(rows))]
        per_row = np.array([len(row) for row in rows])
        columns = {}
        for name in self._corpora[0]:
            lengths = self._lengths(pairs, name)
            corpus_of_token = np.repeat(pairs[:, 0], lengths)
            tokens = np.empty(len(corpus_of_token), dtype=np.int64)
            for index, corpus in enumerate(self._corpora):
                tokens[corpus_of_token == index] = corpus[name].tokens(pairs[pairs[:, 0] == index, 1])
            columns[name] = lay_out(
                tokens, lengths, per_row, shape.target_width if name == TARGET else shape.source_width
            )
        return Batch(columns, int(np.count_nonzero(columns[TARGET][3])))
