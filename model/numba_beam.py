"""A step of beam search on a CPU: from logits to each sentence's best extensions, in one kernel."""
# mypy: disable-error-code="untyped-decorator"

import numpy as np
import torch
from torch import Tensor

from ..corpus.subwords import END
from .numba_kernels import Array, F, helper, kernel, rows_of, softmax

_BLOCK = 64


def best_extensions(scores: Tensor, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Where a sentence has too few, the rest score minus infinity."""
    best, parents, tokens = map(torch.from_numpy, _best_extensions(None)(rows_of(scores), rows_of(logits)))
    return best, parents, tokens


@kernel
def _best_extensions(scores: Array, logits: Array) -> tuple[Array, Array, Array]:
    (count, beam), pieces = scores.shape, logits.shape[1]
    best, masses = np.full((count, beam), -np.inf, F), np.empty(pieces, F)
    parents, tokens = np.zeros((count, beam), np.int64), np.full((count, beam), END, np.int64)
    for sentence in range(count):
        for parent in range(beam):
            # A token can only lower a score.
            if scores[sentence, parent] <= best[sentence, -1]:
                continue
            row = logits[sentence * beam + parent]
            offset = scores[sentence, parent] - softmax(row, masses)[1]
            for start in range(0, pieces, _BLOCK):
                block = row[start : start + _BLOCK]
                for at in range(len(block) if _any_above(block, offset, best[sentence, -1]) else 0):
                    score, place = block[at] + offset, beam
                    while place and score > best[sentence, place - 1]:
                        place -= 1
                    if place < beam:
                        _insert(best[sentence], place, score)
                        _insert(parents[sentence], place, parent)
                        _insert(tokens[sentence], place, start + at)
    return best, parents, tokens


@helper
def _any_above(values: Array, offset: F, floor: F) -> bool:
    """With no early exit, so that it runs as vectors."""
    found = False
    for at in range(len(values)):
        found |= values[at] + offset > floor
    return found


@helper
def _insert(values: Array, place: int, value: F | int) -> None:
    for at in range(len(values) - 1, place, -1):
        values[at] = values[at - 1]
    values[place] = value
