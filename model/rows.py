"""Laying sentences out in the rows that the Transformer reads."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray

from ..corpus.subwords import END, PAD
from .transformer import Rows

Integers = NDArray[np.int64]


def positions_within(lengths: Integers) -> Integers:
    """[2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def lay_out(tokens: Integers, lengths: Integers, per_row: Integers, width: int) -> Integers:
    """Sentences, end to end in `tokens`, fill the rows in order. Returns `Rows` as [4, rows, width]."""
    row = np.repeat(np.repeat(np.arange(len(per_row)), per_row), lengths)
    column = positions_within(np.bincount(row, minlength=len(per_row)))
    layout = np.zeros((4, len(per_row), width), dtype=np.int64)
    layout[:2] = PAD
    # Each sentence closes with END, which also opens the next, so one shift serves them all.
    previous = np.concatenate([[END], tokens])[:-1]
    segments = np.repeat(positions_within(per_row) + 1, lengths)
    layout[:, row, column] = (tokens, previous, positions_within(lengths), segments)
    return layout


def padded(sentences: Sequence[Sequence[int]], device: torch.device) -> Rows:
    """One sentence a row."""
    lengths = np.array([len(sentence) for sentence in sentences])
    tokens = np.fromiter(chain.from_iterable(sentences), dtype=np.int64)
    layout = lay_out(tokens, lengths, np.ones_like(lengths), int(lengths.max()))
    return Rows(*torch.from_numpy(layout).to(device))


def by_length(lengths: Sequence[int], most_tokens: int, most_padding: float = 1 / 8) -> list[list[int]]:
    """Indices in batches of similar length: `most_tokens` at most, padding and all."""
    batches: list[list[int]] = []
    width = padding = 0
    for done, index in enumerate(sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)):
        padding += width - lengths[index]
        # The last few don't repay a batch of their own.
        is_wasteful = min(padding, (len(lengths) - done) * width) > most_padding * most_tokens
        if not batches or (len(batches[-1]) + 1) * width > most_tokens or is_wasteful:
            batches.append([])
            width, padding = lengths[index], 0
        batches[-1].append(index)
    return batches
