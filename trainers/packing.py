"""Packing sentence pairs into batches of fixed shape, with little padding."""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from ..model.rows import Integers

# Wider rows waste less at their ends, but attention costs grow with the square of the width.
_SENTENCES_A_ROW = 3.3
_USUAL_SHARE = 0.99
_SOURCE_SLACK = 1.02

Row = list[int]


class Shape(NamedTuple):
    rows: int
    source_width: int
    target_width: int


def choose_shapes(
    sources: Integers, targets: Integers, longest: tuple[int, int], batch_tokens: int
) -> tuple[Shape, Shape]:
    """The shape that suits these usual lengths, and one that holds the longest source and target."""
    ratio = _SOURCE_SLACK * sources.sum() / targets.sum()

    def fitting(source: float, target: float) -> Shape:
        roomy = min(_SENTENCES_A_ROW * float(targets.mean()), batch_tokens)
        rows = max(1, batch_tokens // ceil(max(target, source / ratio if ratio else 0, roomy)))
        # Lanes and ranks share the rows, and an uneven share is padded.
        rows -= rows % (4 if rows > 8 else 2 if rows > 2 else 1)
        width = max(ceil(target), batch_tokens // rows)
        return Shape(rows, max(ceil(source), ceil(width * ratio)), width)

    usual = fitting(float(np.quantile(sources, _USUAL_SHARE)), float(np.quantile(targets, _USUAL_SHARE)))
    holds_all = longest[0] <= usual.source_width and longest[1] <= usual.target_width
    return usual, usual if holds_all else fitting(*longest)


def pack(
    sources: Integers, targets: Integers, usual: Shape, wide: Shape, random: np.random.Generator
) -> tuple[list[tuple[Shape, list[Row]]], Row]:
    """Shuffled batches of the pairs with these lengths, and the pairs left over, too few for another."""
    pool = _Pool(sources, targets, usual)
    batches = []
    long = np.flatnonzero((sources > usual.source_width) | (targets > usual.target_width)).tolist()
    while long:
        batches.append((wide, [pool.fill(wide, long) for _ in range(wide.rows)]))
    filled = list(iter(lambda: pool.fill(usual, []), []))
    rows = [filled[index] for index in random.permutation(len(filled))]
    full = len(rows) - len(rows) % usual.rows
    batches += [(usual, rows[start : start + usual.rows]) for start in range(0, full, usual.rows)]
    return [batches[index] for index in random.permutation(len(batches))], [
        p for row in rows[full:] for p in row
    ]


class _Pool:
    """Fills a row with pairs in their given order, and closes it with those that fit the gap best."""

    def __init__(self, sources: Integers, targets: Integers, usual: Shape) -> None:
        self._sizes: Sequence[tuple[int, int]] = list(zip(sources.tolist(), targets.tolist(), strict=True))
        self._waiting: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        for pair, size in enumerate(self._sizes):
            if size[0] <= usual.source_width and size[1] <= usual.target_width:
                self._waiting[size].append(pair)
        self._queue = [size for size in self._sizes if size in self._waiting]
        # How much of a row a pair of each size fills; 0 where none is left.
        self._worth = np.zeros((usual.source_width + 1, usual.target_width + 1), dtype=np.float32)
        for source, target in self._waiting:
            self._worth[source, target] = source / max(usual.source_width, 1) + target / usual.target_width
        self._gap = (0.7 * sources.mean(), 0.7 * targets.mean())

    def fill(self, shape: Shape, long: list[int]) -> Row:
        row: Row = []
        source_room, target_room = shape.source_width, shape.target_width

        def add(pair: int) -> None:
            nonlocal source_room, target_room
            row.append(pair)
            source_room -= self._sizes[pair][0]
            target_room -= self._sizes[pair][1]

        while long and self._sizes[long[-1]][0] <= source_room and self._sizes[long[-1]][1] <= target_room:
            add(long.pop())
        while self._queue:
            size = self._queue[-1]
            if self._waiting[size]:
                if row and (source_room - size[0] < self._gap[0] or target_room - size[1] < self._gap[1]):
                    break
                if size[0] > source_room or size[1] > target_room:
                    break
                add(self._take(size))
            self._queue.pop()
        while True:
            fitting = self._worth[: source_room + 1, : target_room + 1]
            size = divmod(int(fitting.argmax()), fitting.shape[1])
            if not fitting[size]:
                return row
            add(self._take(size))

    def _take(self, size: tuple[int, int]) -> int:
        waiting = self._waiting[size]
        if len(waiting) == 1:
            self._worth[size] = 0
        return waiting.pop()
